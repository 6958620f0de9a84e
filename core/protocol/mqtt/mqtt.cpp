#include "core/protocol/mqtt/mqtt.h"

#include "core/protocol/mqtt/fields.h"

namespace culvert {

Protocol mqtt_protocol() {
  return {.name = "mqtt",
          .description = "MQTT 3.1.1 and 5.",
          .framing = VarintSpec{.offset = 1, .most_bytes = 4},
          .has_sessions = true,
          .field_prefix = "mqtt",
          .field_names = kMqttFieldNames,
          .field = mqtt_field};
}

}  // namespace culvert
