#pragma once

#include "config/value.h"
#include "core/spec/spec.h"

namespace culvert::config {

// `listeners`, in the order of the file. To be read after `upstreams`.
Type<std::vector<std::shared_ptr<const ListenerSpec>>> listeners();

}  // namespace culvert::config
