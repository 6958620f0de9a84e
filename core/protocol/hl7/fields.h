#pragma once

#include <memory>

#include "core/protocol/field.h"

namespace culvert::hl7 {

// For a name such as PID.3, PID.3.1 or PID.3.4.2. Null for any other.
std::unique_ptr<const Field> make_field(std::string_view name);

}  // namespace culvert::hl7
