#include "core/connection/route.h"

#include <algorithm>
#include <set>

#include "core/base/hash.h"
#include "core/outlet/factory.h"

namespace culvert {
namespace {

bool only_relays(const RouteSpec& route) {
  const auto is_empty = [](const PipelineSpec& pipeline) { return !pipeline.decode && pipeline.stages.empty(); };
  return is_empty(route.requests) && is_empty(route.replies);
}

Pipeline make_pipeline(const ConnectionSpec& settings, const RouteSpec& route, Direction direction,
                       const RouteEnvironment& environment) {
  // Routes can share only these. Any other pipeline holds its route's step counts and rate limits.
  static const ByDirection<Pipeline> kRelays{
      {Pipeline({}, {.direction = Direction::request}), Pipeline({}, {.direction = Direction::reply})}};
  if (only_relays(route)) return kRelays[direction];

  PipelineOptions options = pipeline_options(settings, route, direction);
  options.workers = environment.workers;
  options.compile = environment.compile;
  options.stats = environment.stats;
  // Named by the route's conditions and steps, a rate limit stays the same one through reloads and upgrades.
  options.environment = [&](size_t stage) {
    return StageEnvironment{
        .shared_bucket =
            [&, stage] {
              return environment.listener->bucket(fmt::format("{}/{}/{}/{}", stable_hash(environment.key),
                                                              stable_hash(route.source), name_of(direction), stage));
            },
        .tallies = environment.tallies};
  };
  return Pipeline(route.pipeline(direction), options);
}

bool is_mirror(const OutletSpec& outlet) { return outlet.role == OutletSpec::Role::mirror; }

bool answers_in_order(const OutletSpec& outlet) {
  return outlet.answers() && (outlet.keeps_order() || outlet.mode == Mode::echo);
}

ReplyTimer::Replies timed_replies_of(const OutletConfig& config, const RouteSpec& route) {
  using enum ReplyTimer::Replies;
  const OutletSpec& outlet = config.spec;
  if (outlet.is_one_way() || config.traits.shares_links || outlet.source == Direction::reply) return untimed;
  // With no cutter, the client's reply pipeline counts them, but only once its stages are done.
  const bool are_counted =
      route.replies_of(outlet) && !is_mirror(outlet) && (config.cutter || route.replies.stages.empty());
  if (!config.has_messages || !are_counted) return bytes;
  return outlet.keeps_order() && outlet.no_reply.empty() && outlet.last_reply.empty() ? in_turn : frames;
}

OutletConfig configure(const std::shared_ptr<Route>& route, const OutletSpec& outlet, bool has_one_source) {
  const RouteSpec& spec = route->spec;
  const auto index = static_cast<uint32_t>(route->outlets.size());
  const std::optional<FramingSpec>& output = spec.requests_of(outlet);
  OutletConfig config{.index = index,
                      .spec = outlet,
                      .traits = traits_of(outlet),
                      .keepalive = route->settings.keepalive,
                      .has_messages = spec.pipeline(outlet.source).decode.has_value(),
                      .protocol = output ? protocol_of(*output) : nullptr,
                      .filler = route->pipelines[outlet.source].filler(index),
                      .cutter = make_reply_cutter(outlet, spec, has_one_source),
                      .translator = make_reply_translator(outlet, spec),
                      .is_ordered = spec.replies_in_order && answers_in_order(outlet),
                      .route = route,
                      .stats = &route->listener->stats(),
                      .budget = &route->listener->budget()};
  if (config.traits.shares_links) config.wire = WireProtocol::of(spec, outlet);
  if (MatchRules::are_needed(config.wire)) config.matching = std::make_shared<MatchRules>(config.wire);
  if (config.wire.gateway) config.gateway = std::make_shared<GatewayRules>(config.wire);
  if (outlet.keeps_ids) config.client_codec.emplace(*spec.replies.decode, Direction::reply);
  config.timed_replies = timed_replies_of(config, spec);
  config.skips_bad_frames = route->settings.skip_bad_frames && outlet.source == Direction::request;
  if (config.is_ordered && spec.replies.decode && !outlet.last_reply.empty()) {
    FieldSet fields(spec.requests.fields);
    config.last_reply = Condition(outlet.last_reply, fields);
    config.reply_codec.emplace(*spec.replies.decode, Direction::reply);
  }
  return config;
}

}  // namespace

PipelineOptions pipeline_options(const ConnectionSpec& settings, const RouteSpec& route, Direction direction) {
  const bool is_request = direction == Direction::request;
  PipelineOptions options{.direction = direction,
                          .skip_bad_frames = is_request && settings.skip_bad_frames,
                          .reports_order = is_request && route.replies_in_order && !route.requests.stages.empty(),
                          .reply_framing = route.replies.output()};
  for (const OutletSpec& outlet : route.outlets) {
    const OutletTraits traits = traits_of(outlet);
    options.shared_output |= traits.merges && !is_mirror(outlet);
    options.needs_line_ends |= is_request && traits.shares_links && !outlet.is_one_way();
    OutletOptions& own = options.outlets.emplace_back();
    if (outlet.source != direction) continue;
    const size_t shortest = outlet.is_gateway ? protocol_of(*route.requests_of(outlet))->gateway->shortest_request : 0;
    own = {.shortest_frame = std::max(traits.shortest_frame, shortest),
           .retries_idempotent = outlet.retry == Retry::idempotent,
           .is_shared = traits.merges,
           .encode = outlet.encode,
           .keys_first_only = outlet.is_keyed,
           .loses_none = outlet.role == OutletSpec::Role::copy,
           .is_unordered = !answers_in_order(outlet),
           .no_reply = outlet.no_reply,
           .tags_heads = outlet.keeps_ids};
  }
  return options;
}

std::shared_ptr<const Route> Route::make(const ConnectionSpec& settings, const RouteSpec& spec,
                                         const RouteEnvironment& environment) {
  const auto route =
      std::make_shared<Route>(Route{.listener = environment.listener,
                                    .settings = settings,
                                    .spec = spec,
                                    .pipelines = {{make_pipeline(settings, spec, Direction::request, environment),
                                                   make_pipeline(settings, spec, Direction::reply, environment)}},
                                    .label = environment.label,
                                    .key = environment.key,
                                    .successions = std::vector<Succession>(environment.workers),
                                    .stats = environment.stats});
  const auto count_with = [&spec](bool OutletTraits::*trait) {
    return std::ranges::count_if(spec.outlets, [trait](const OutletSpec& outlet) { return traits_of(outlet).*trait; });
  };
  const auto forwards = count_with(&OutletTraits::answers);
  const auto sharing = count_with(&OutletTraits::shares_links);
  // `close` waits for the replies that are owed, which only the keeping of their order can tell.
  const bool counts_replies = spec.replies_in_order && spec.replies.decode && spec.requests.has<CloseSpec>();
  // A script may never answer, so it does not keep replies from being relayed as bytes, or its route from being
  // one-way.
  const Pipeline& requests = route->pipelines[Direction::request];
  const bool interleaves = requests.answers() || (requests.has_events() && spec.replies.decode);
  const bool has_one_source = forwards == 1 && !interleaves && !counts_replies;
  route->answers = requests.answers() || requests.has_events();
  route->has_events = requests.has_events() || route->pipelines[Direction::reply].has_events();
  route->orders_replies = spec.replies_in_order && !has_one_source;
  route->shares_links = sharing > 0;
  const Protocol* protocol = spec.requests.decode ? protocol_of(*spec.requests.decode) : nullptr;
  if (protocol && protocol->gateway) route->part_life = protocol->gateway->part_life;
  route->is_abandoned = !spec.outlets.empty() &&
                        count_with(&OutletTraits::is_abandoned) + std::ranges::count_if(spec.outlets, is_mirror) ==
                            std::ssize(spec.outlets);
  route->is_one_way = std::ranges::none_of(spec.outlets, &OutletSpec::answers) && !requests.answers();
  route->ends_early = count_with(&OutletTraits::ends_early) > 0;

  std::set<const UpstreamSpec*> named;
  bool has_forward = false;
  for (const OutletSpec& outlet : spec.outlets) {
    OutletConfig config = configure(route, outlet, has_one_source);
    config.migrates_with_link = sharing == 1;
    if (!outlet.upstream.empty()) {
      auto [upstream, its_spec] = environment.upstream(outlet.upstream);
      config.upstream = std::move(upstream);
      if (named.insert(its_spec.get()).second) route->upstream_specs.push_back(its_spec);
    }
    const bool is_only_forward = forwards == 1 && config.traits.answers;
    if (is_mirror(outlet) || (is_only_forward && !outlet.is_keyed)) route->opened_at_once.push_back(config.index);
    // Of many forwards, a client is expected to use one.
    const bool is_alternative =
        config.traits.answers && config.traits.descriptors > 0 && std::exchange(has_forward, true);
    if (!is_alternative)
      route->descriptors = std::min<size_t>(route->descriptors + config.traits.descriptors, UINT8_MAX);
    route->outlets.push_back(std::move(config));
  }
  for (const OutletConfig& config : route->outlets) {
    if (config.wire.one_way) config.upstream->set_sender(std::shared_ptr<const OutletConfig>(route, &config));
  }
  return route;
}

}  // namespace culvert
