#pragma once

#include <string>
#include <vector>

#include "core/spec/spec.h"

namespace culvert {

// For each of a listener's routes, and then for its own pipeline, a text that is the same for the same conditions, in
// whatever order they were written. None is empty or repeated. Upgrades store these, so their form must not change.
std::vector<std::string> route_keys(const ListenerSpec& listener);

}  // namespace culvert
