#pragma once

#include <memory>
#include <vector>

#include "core/connection/first_message_test.h"
#include "core/connection/listener.h"
#include "core/connection/route_table.h"
#include "core/outlet/outlet_config.h"

namespace culvert {

struct RouteChange;

// What a route is made from, besides its own spec.
struct RouteEnvironment {
  std::shared_ptr<Listener> listener;
  size_t workers = 1;
  // Finds an upstream by name, with its spec of the moment.
  std::function<std::pair<std::shared_ptr<Upstream>, std::shared_ptr<const UpstreamSpec>>(const std::string&)> upstream;
  StageCompiler compile = compile_stage;
  Tallies* tallies = nullptr;
  std::string label{};
  std::string key{};
  std::shared_ptr<RouteStats> stats{};
};

// What one worker knows of a route's future.
struct Succession {
  std::shared_ptr<const RouteChange> change{};  // null while the route is current
  TimePoint waits_since = kNever;               // when a connection first put that off for its replies
};

// A RouteSpec, ready to run. It is immutable, but for each worker's Succession.
struct Route {
  static std::shared_ptr<const Route> make(const ConnectionSpec& settings, const RouteSpec& spec,
                                           const RouteEnvironment& environment);

  Succession& succession(size_t worker) const { return successions[worker]; }  // for that worker's thread

  std::shared_ptr<Listener> listener;
  ConnectionSpec settings;
  RouteSpec spec;
  ByDirection<Pipeline> pipelines;
  std::string label{};  // as ConnectionInfo::route
  std::string key{};    // as route_keys() gives it; empty if the engine that handed the route over did not say
  mutable std::vector<Succession> successions{};
  std::shared_ptr<RouteStats> stats{};  // null if it was never in this engine's file
  std::vector<OutletConfig> outlets{};
  std::vector<uint32_t> opened_at_once{};  // the others are opened by their first message
  std::vector<std::shared_ptr<const UpstreamSpec>>
      upstream_specs{};         // all that it names, as they were when it was made
  Duration part_life = kOff;    // as in GatewayTraits
  uint8_t descriptors = 1;      // that a connection is expected to take
  bool answers = false;         // a stage may write to the client
  bool has_events = false;      // as one of its pipelines does
  bool orders_replies = false;  // two sources can answer, and the client expects the order of its requests
  bool shares_links = false;    // by any outlet, so its connections may have to change worker
  bool is_abandoned = false;    // all of its outlets are, when the client fails
  bool is_one_way = false;      // its client never gets a reply
  bool ends_early = false;      // as one of its outlets does
};

PipelineOptions pipeline_options(const ConnectionSpec& settings, const RouteSpec& route, Direction direction);

// What a listener does with a new connection, under one configuration. It is immutable.
struct Frontend {
  std::shared_ptr<Listener> listener;
  std::shared_ptr<const ListenerSpec> spec;
  std::shared_ptr<const TlsContext> tls;
  RouteTable table;
  std::vector<std::shared_ptr<const Route>> routes;
  std::map<size_t, FirstMessageTest> first_message_tests;  // of the routes that have `when`
  std::shared_ptr<const Route> fallback;
  uint8_t descriptors = 2;                                                   // that a connection is expected to take
  std::map<std::string_view, std::shared_ptr<const Route>> routes_by_key{};  // with `fallback`
};

using Frontends = std::map<std::string, std::shared_ptr<const Frontend>, std::less<>>;

}  // namespace culvert
