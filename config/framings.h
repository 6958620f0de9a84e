#pragma once

#include "config/value.h"
#include "core/spec/framing_spec.h"

namespace culvert::config {

// The value of `decode` or `encode`.
Type<FramingSpec> framing();
Type<LengthFieldSpec::ByteOrder> byte_order();
Type<LengthFieldSpec::Format> number_format();

}  // namespace culvert::config
