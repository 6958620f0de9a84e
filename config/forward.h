#pragma once

#include "config/framings.h"
#include "config/section.h"
#include "config/upstreams.h"
#include "core/protocol/protocol.h"

namespace culvert::config {

struct MatchRule {
  Match kind = Match::any;
  size_t offset = 0;
  size_t bytes = 0;  // 0 for `id` alone, which leaves the field to the framing
  std::optional<size_t> reply_offset{};
};

// `forward` as it is written. Some of its defaults depend on the framing.
struct Forward {
  Target to{};
  Mode mode = Mode::connection;
  MatchRule match{};
  std::optional<uint32_t> connections{};
  std::optional<uint32_t> max_in_flight{};
  Duration request_gap = MultiplexSpec{}.request_gap;
  Duration reply_timeout = MultiplexSpec{}.reply_timeout;
};

Type<Forward> forward();
Type<Target> mirror();

// These throw std::invalid_argument with the cause. `wire` is the framing of requests on the upstream connection.
MultiplexSpec multiplex_spec(const Forward& forward, const FramingSpec& wire);
void check_id_field(const IdField& id, const FramingSpec& framing);

}  // namespace culvert::config
