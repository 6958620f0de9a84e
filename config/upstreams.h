#pragma once

#include "config/value.h"
#include "core/spec/spec.h"

namespace culvert::config {

// `upstreams`. They are kept in the Context, where pipelines add those that `to: ADDRESS` makes.
Type<std::monostate> upstreams();

// `to`: the name of an upstream, or one address.
struct Target {
  std::string name{};
  std::shared_ptr<const UpstreamSpec> upstream{};  // null if it has a fault of its own
};
Type<Target> target();

// An upstream that `to: ADDRESS` made.
inline bool is_implicit(std::string_view upstream) { return upstream.find(':') != std::string_view::npos; }

// Fails for the name of a listener or an upstream that would not do in a log or on a command line.
void check_name(const Value& member);

}  // namespace culvert::config
