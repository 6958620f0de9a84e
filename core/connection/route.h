#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "core/connection/listener.h"
#include "core/pipeline/pipeline.h"
#include "core/spec/spec.h"

namespace culvert {

class Upstream;

// A RouteSpec, ready to run. Immutable; a connection keeps its route for life.
struct Route {
  std::shared_ptr<Listener> listener;
  ConnectionSpec settings;
  RouteSpec spec;
  std::array<Pipeline, 2> pipelines;               // by Direction
  std::optional<Pipeline> cutter;                  // spread and multiplex: finds the whole replies of one server
  std::shared_ptr<Upstream> upstream;              // null for echo
  std::vector<std::shared_ptr<Upstream>> mirrors;  // those of the requests, then those of the replies
  std::vector<std::shared_ptr<const UpstreamSpec>> upstream_specs;  // all that it names, as they were when it was made

  const Pipeline& pipeline(Direction direction) const { return pipelines[static_cast<size_t>(direction)]; }
};

PipelineOptions pipeline_options(const ConnectionSpec& settings, const RouteSpec& route, Direction direction);

// What a listener does with a new connection, under one configuration. Immutable.
struct Frontend {
  std::shared_ptr<Listener> listener;
  std::shared_ptr<const ListenerSpec> spec;
  RouteTable table;
  std::vector<std::shared_ptr<const Route>> routes;
  std::shared_ptr<const Route> fallback;
  uint8_t descriptors = 2;  // that a connection is expected to take
};

}  // namespace culvert
