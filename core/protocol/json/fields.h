#pragma once

#include <array>
#include <memory>

#include "core/protocol/field.h"

namespace culvert {

inline constexpr auto kJsonFieldNames = std::to_array<std::string_view>({"level", "user.id", "items.0"});

std::unique_ptr<const Field> json_field(std::string_view name);

}  // namespace culvert
