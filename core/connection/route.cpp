#include "core/connection/route.h"

namespace culvert {

PipelineOptions pipeline_options(const ConnectionSpec& settings, const RouteSpec& route, Direction direction) {
  const bool is_request = direction == Direction::request;
  const bool has_id = route.mode == Mode::multiplex && route.multiplex.match == MultiplexSpec::Match::id;
  return {.skip_bad_frames = is_request && settings.skip_bad_frames,
          .shared_output = route.mode == Mode::spread || route.mode == Mode::multiplex,
          .shortest_frame = is_request && has_id ? route.multiplex.id_offset + route.multiplex.id_bytes : 0};
}

}  // namespace culvert
