#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/base/direction.h"

namespace culvert {

struct RouteConditions;
struct RouteSpec;

// A step as reports show it. Its texts are printable, and hold nothing of the file that may be a secret or a payload.
struct StepOutline {
  static constexpr uint32_t kDecode = UINT32_MAX;

  uint32_t position = 0;  // in the user's list, from 1
  std::string_view kind{};
  std::string when{};
  std::string detail{};
  std::string upstream{};
  std::string_view mode{};
  uint32_t stage = 0;            // or kDecode; one past the last stage for the step that takes what passes them all
  bool takes_what_ends = false;  // it tests messages by itself, as `drop` does with a regex
  uint64_t key = 0;              // the same for as long as the step and its route's conditions are
};

struct RouteOutline {
  // `conditions` is null for a listener's own pipeline.
  static RouteOutline of(const RouteSpec& route, const RouteConditions* conditions);

  std::string when{};
  uint64_t key = 0;
  ByDirection<std::vector<StepOutline>> steps{};
};

}  // namespace culvert
