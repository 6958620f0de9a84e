#pragma once

#include "config/value.h"
#include "core/framing/framing_spec.h"

namespace culvert::config {

struct NamedFraming {
  FramingSpec spec{};
  const Preset* preset = nullptr;  // if it is one
};

// The value of `decode` or `encode`.
Type<NamedFraming> framing();

}  // namespace culvert::config
