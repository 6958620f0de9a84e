#pragma once

#include <memory>

#include "core/protocol/field.h"
#include "core/spec/pipeline_spec.h"

namespace culvert {

// Throws std::invalid_argument for a bad regex.
std::unique_ptr<const Field> make_key_field(const MessageKeySpec& spec);

}  // namespace culvert
