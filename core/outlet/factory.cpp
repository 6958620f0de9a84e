#include "core/outlet/factory.h"

#include "core/outlet/dedicated.h"
#include "core/outlet/echo.h"
#include "core/outlet/framed_dedicated.h"
#include "core/outlet/mirror.h"
#include "core/outlet/multiplex.h"
#include "core/outlet/spread.h"

namespace culvert {

OutletTraits traits_of(const OutletSpec& spec) {
  if (spec.role == OutletSpec::Role::mirror) return {.descriptors = 1};
  const bool answers = spec.role == OutletSpec::Role::forward;
  const MultiplexSpec& multiplex = spec.multiplex;
  switch (spec.mode) {
    case Mode::connection:
      return {.descriptors = 1, .answers = answers};
    case Mode::spread:
      return {.descriptors = 1, .answers = answers, .uses_keys = true, .merges = true};
    case Mode::multiplex:
      return {.answers = answers,
              .merges = true,
              .shares_links = true,
              .is_abandoned = answers && !spec.is_one_way(),
              .shortest_frame = multiplex.id.request_offset + multiplex.id.bytes};
    case Mode::echo:
      break;
  }
  return {.answers = answers};
}

std::optional<Pipeline> make_reply_cutter(const OutletSpec& spec, const RouteSpec& route, bool is_only_source) {
  if (spec.role == OutletSpec::Role::mirror || spec.mode == Mode::echo) return std::nullopt;
  const bool answers = spec.role == OutletSpec::Role::forward;
  if (spec.mode == Mode::connection && answers && is_only_source) return std::nullopt;
  const bool needs_frames = spec.mode == Mode::multiplex ? !spec.is_one_way() : answers;
  return Pipeline({.decode = needs_frames ? route.replies.decode : std::nullopt},
                  {.direction = Direction::reply, .shared_output = true});
}

std::unique_ptr<Outlet> make_outlet(OutletClient& client, const OutletConfig& config) {
  if (config.spec.role == OutletSpec::Role::mirror) return std::make_unique<Mirror>(client, config);
  switch (config.spec.mode) {
    case Mode::connection:
      if (config.cutter) return std::make_unique<FramedDedicated>(client, config);
      return std::make_unique<Dedicated>(client, config);
    case Mode::spread:
      return std::make_unique<Spread>(client, config);
    case Mode::multiplex:
      return std::make_unique<Multiplex>(client, config);
    case Mode::echo:
      break;
  }
  return std::make_unique<Echo>(client, config);
}

}  // namespace culvert
