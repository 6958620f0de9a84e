#pragma once

#include <string>

#include "core/spec/spec.h"

namespace culvert {

enum class Disclosure : uint8_t {
  all,
  safe,  // printable and short, without values that may be a secret, a payload or a client's address
};

// A `when`, or a route's conditions, in words. Empty if there is no condition.
std::string condition_text(const ConditionSpec& when, Disclosure disclosure);
std::string condition_text(const RouteConditions& conditions, Disclosure disclosure);

}  // namespace culvert
