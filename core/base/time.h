#pragma once

#include <chrono>

namespace culvert {

using namespace std::chrono_literals;

// CLOCK_MONOTONIC, so a time means the same in the next process of an upgrade.
using Clock = std::chrono::steady_clock;
using TimePoint = Clock::time_point;
using Duration = Clock::duration;

inline constexpr Duration kOff = Duration::max();
inline constexpr TimePoint kNever = TimePoint::max();

// A timeout that is off never comes.
constexpr TimePoint after(TimePoint start, Duration wait) { return wait >= kNever - start ? kNever : start + wait; }

constexpr double to_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace culvert
