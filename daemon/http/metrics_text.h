#pragma once

#include <string>

#include "core/stats/report.h"
#include "daemon/admin/control.h"

namespace culvert::admin {

// A counter that is shown while still zero lets rate() see its first step, but a listener has about 70 of them.
// Past this many listeners, or upstreams, their counters and histograms appear once they have counted something.
inline constexpr size_t kMostWithZeros = 100;

// The Prometheus text format, version 0.0.4. docs/metrics.md lists every family.
std::string metrics_text(const Report& report, const ServiceInfo& service, bool ready);

}  // namespace culvert::admin
