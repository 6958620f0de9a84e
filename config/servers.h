#pragma once

#include "config/section.h"
#include "core/spec/spec.h"

namespace culvert::config {

// An upstream's `servers`. A host with no port is read too, and left for check_servers().
Type<std::vector<ServerSpec>> servers();

// Checks them against the upstream's `port`, `source` and `on_down`.
void check_servers(const UpstreamSpec& upstream, Fields& fields);

}  // namespace culvert::config
