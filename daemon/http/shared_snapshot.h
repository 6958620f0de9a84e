#pragma once

#include <algorithm>
#include <functional>
#include <string>

#include "core/base/time.h"

namespace culvert::admin {

// A text that all who ask within a short time share, so that more callers mean no more work for the workers. The
// longer it took to make, the longer it lasts.
class SharedSnapshot {
 public:
  static constexpr Duration kShortestLife = 250ms;
  static constexpr Duration kLongestLife = 5s;
  static constexpr int kLifePerCost = 10;

  explicit SharedSnapshot(std::function<std::string()> make, std::function<TimePoint()> now = Clock::now)
      : make_(std::move(make)), now_(std::move(now)) {}

  const std::string& get() {
    const TimePoint start = now_();
    if (start < expires_) return text_;
    text_ = make_();
    const TimePoint end = now_();
    expires_ = end + std::clamp(kLifePerCost * (end - start), kShortestLife, kLongestLife);
    return text_;
  }

 private:
  std::function<std::string()> make_;
  std::function<TimePoint()> now_;
  std::string text_;
  TimePoint expires_ = TimePoint::min();
};

}  // namespace culvert::admin
