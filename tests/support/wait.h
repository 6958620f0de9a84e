#pragma once

#include <functional>

#include "core/base/time.h"

namespace culvert::test {

// How long to wait for what must happen. Only a failing test waits this long.
inline constexpr Duration kPatience = 15s;
// How long to watch for what must not happen.
inline constexpr Duration kMoment = 200ms;

// Polls until the condition holds; false if it never did.
[[nodiscard]] bool eventually(const std::function<bool()>& condition, Duration patience = kPatience);

// For tests in which the passing of time is the subject.
void let_pass(Duration time);

}  // namespace culvert::test
