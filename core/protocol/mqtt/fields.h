#pragma once

#include <array>
#include <memory>

#include "core/protocol/field.h"

namespace culvert {

inline constexpr auto kMqttFieldNames = std::to_array<std::string_view>({"type", "client_id", "user", "topic"});

std::unique_ptr<const Field> mqtt_field(std::string_view name);

}  // namespace culvert
