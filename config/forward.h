#pragma once

#include "config/framings.h"
#include "config/section.h"
#include "config/upstreams.h"

namespace culvert::config {

struct MatchRule {
  Match kind = Match::any;
  size_t offset = 0;
  size_t bytes = 0;  // 0 for `id` alone, which leaves the field to the framing
  std::optional<size_t> reply_offset{};
  FieldMatchSpec by_field{};
};

// `forward` or `copy` as it is written. Some of its defaults depend on the framing.
struct Forward {
  Target to{};
  Mode mode = Mode::connection;
  std::optional<MatchRule> match{};
  std::optional<uint32_t> connections{};
  std::optional<uint32_t> max_in_flight{};
  Duration request_gap = MultiplexSpec{}.request_gap;
  std::optional<Duration> reply_timeout{};
  std::optional<Duration> queue_timeout{};
  std::optional<bool> retry{};
  std::optional<FramingSpec> encode{};
  ConditionSpec no_reply{};
  ConditionSpec last_reply{};
};

Type<Forward> forward();
Type<Target> mirror();

}  // namespace culvert::config
