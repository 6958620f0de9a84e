#include "core/outlet/factory.h"

#include "core/outlet/dedicated.h"
#include "core/outlet/echo.h"
#include "core/outlet/framed_dedicated.h"
#include "core/outlet/gateway.h"
#include "core/outlet/mirror.h"
#include "core/outlet/multiplex.h"
#include "core/outlet/one_way.h"
#include "core/outlet/session_outlet.h"
#include "core/outlet/spread.h"

namespace culvert {

OutletTraits traits_of(const OutletSpec& spec) {
  const bool shares = spec.shares_links();
  if (spec.role == OutletSpec::Role::mirror) {
    return {.descriptors = static_cast<uint8_t>(shares ? 0 : 1), .merges = shares, .shares_links = shares};
  }
  const bool answers = spec.role == OutletSpec::Role::forward;
  const bool is_spread = spec.mode == Mode::spread;
  return {.descriptors = static_cast<uint8_t>(shares || spec.mode == Mode::echo ? 0 : 1),
          .answers = answers,
          .uses_keys = shares || is_spread || spec.is_keyed,
          .merges = shares || is_spread,
          .shares_links = shares,
          .is_abandoned = answers && shares && !spec.is_one_way(),
          .ends_early = is_spread || spec.is_one_way(),
          .answers_errors = spec.has_sessions || spec.is_gateway,
          .shortest_frame = spec.no_reply.empty() ? spec.multiplex.id.request_offset + spec.multiplex.id.bytes : 0};
}

std::optional<Pipeline> make_reply_cutter(const OutletSpec& spec, const RouteSpec& route, bool is_only_source) {
  if (spec.role == OutletSpec::Role::mirror || spec.mode == Mode::echo) return std::nullopt;
  const bool answers = spec.role == OutletSpec::Role::forward;
  if (spec.mode == Mode::connection && answers && is_only_source && !spec.is_keyed && !spec.replies_as_encoded)
    return std::nullopt;
  const bool needs_frames = !spec.is_one_way() && (answers || spec.mode == Mode::multiplex);
  return Pipeline({.decode = needs_frames ? route.replies_of(spec) : std::nullopt},
                  {.direction = Direction::reply, .shared_output = true});
}

std::optional<Pipeline> make_reply_translator(const OutletSpec& spec, const RouteSpec& route) {
  if (!spec.replies_as_encoded || !spec.answers() || spec.keeps_ids) return std::nullopt;
  return Pipeline({.decode = spec.encode, .encode = route.replies.decode}, {.direction = Direction::reply});
}

std::unique_ptr<Outlet> make_outlet(OutletClient& client, const OutletConfig& config) {
  const OutletSpec& spec = config.spec;
  if (spec.shares_links() && spec.is_one_way()) return std::make_unique<OneWay>(client, config);
  if (spec.has_sessions) return std::make_unique<SessionOutlet>(client, config);
  if (spec.is_gateway) return std::make_unique<Gateway>(client, config);
  if (spec.shares_links()) return std::make_unique<Multiplex>(client, config);
  if (spec.role == OutletSpec::Role::mirror) return std::make_unique<Mirror>(client, config);
  if (spec.mode == Mode::spread || spec.role == OutletSpec::Role::copy) return std::make_unique<Spread>(client, config);
  if (spec.mode == Mode::echo) return std::make_unique<Echo>(client, config);
  if (config.cutter) return std::make_unique<FramedDedicated>(client, config);
  return std::make_unique<Dedicated>(client, config);
}

}  // namespace culvert
