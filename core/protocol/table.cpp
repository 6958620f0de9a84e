#include "core/protocol/dns/dns.h"
#include "core/protocol/fix/fix.h"
#include "core/protocol/hl7/hl7.h"
#include "core/protocol/json/json.h"
#include "core/protocol/modbus/modbus.h"
#include "core/protocol/mqtt/mqtt.h"
#include "core/protocol/postgres/postgres.h"
#include "core/protocol/protocol.h"
#include "core/protocol/redis/redis.h"
#include "core/protocol/syslog/syslog.h"

namespace culvert {

std::span<const Protocol> protocols() {
  static const std::vector<Protocol> kProtocols{
      json_protocol(),
      syslog_protocol(),
      syslog_lf_protocol(),
      mllp_protocol(),
      fix_protocol(),
      redis_protocol(),
      mqtt_protocol(),
      dns_protocol(),
      modbus_protocol(),
      modbus_rtu_protocol(),
      // Only the framing of these is known, so they need no folder.
      {"protobuf", "Protocol Buffers, each after its length.", VarintSpec{}},
      {"thrift", "Thrift's framed transport.", LengthFieldSpec{.length_bytes = 4}},
      {.name = "kafka",
       .description = "Kafka's requests and responses.",
       .framing = LengthFieldSpec{.length_bytes = 4},
       .omits_replies = true},
      {.name = "smpp",
       .description = "SMPP's PDUs.",
       .framing = LengthFieldSpec{.length_bytes = 4, .adjustment = -4},
       .has_sessions = true},
      {"diameter", "Diameter's messages.", LengthFieldSpec{.offset = 1, .length_bytes = 3, .adjustment = -4}},
      {"tpkt", "TPKT, of RFC 1006.", LengthFieldSpec{.offset = 2, .length_bytes = 2, .adjustment = -4}},
  };
  return kProtocols;
}

std::span<const StartTls> starttls_protocols() {
  static const std::array kProtocols{postgres_starttls()};
  return kProtocols;
}

}  // namespace culvert
