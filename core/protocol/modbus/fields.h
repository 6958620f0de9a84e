#pragma once

#include <array>
#include <memory>

#include "core/protocol/field.h"

namespace culvert {

inline constexpr size_t kModbusUnitAt = 4;
inline constexpr size_t kModbusFunctionAt = 5;

inline constexpr auto kModbusFieldNames =
    std::to_array<std::string_view>({"id", "unit", "function", "address", "count", "is_write"});

bool modbus_may_write(Bytes message);
std::unique_ptr<const Field> modbus_field(std::string_view name);

}  // namespace culvert
