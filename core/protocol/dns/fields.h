#pragma once

#include <array>
#include <memory>

#include "core/protocol/field.h"

namespace culvert {

inline constexpr auto kDnsFieldNames = std::to_array<std::string_view>({"id", "name", "type"});

std::unique_ptr<const Field> dns_field(std::string_view name);

}  // namespace culvert
