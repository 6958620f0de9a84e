#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/stats/counter.h"
#include "core/stats/lazy.h"
#include "core/stats/route_outline.h"

namespace culvert {

struct StageCounters {
  Counter taken;  // its `when` held
  Counter ended;  // the message went no further
};

// A route's own total counts its connections as `taken`.
struct StepTotal {
  uint64_t taken = 0;
  uint64_t ended = 0;

  StepTotal& operator+=(const StepTotal& other);
  bool operator==(const StepTotal&) const = default;
};

// By the key of a step's or a route's outline.
using StepTotals = std::map<uint64_t, StepTotal>;

struct KeyedStepTotal {
  uint64_t key = 0;
  StepTotal total{};
};

// What one route has counted, under one configuration. Workers count by themselves, and any thread reads the sums with
// no help from them.
class RouteStats {
 public:
  RouteStats(const RouteSpec& route, const RouteConditions* conditions, size_t workers);

  const RouteOutline& outline() const { return outline_; }

  // For that worker's thread. There is one for each stage, and then one for what passes them all.
  StageCounters* stages(size_t worker, Direction direction) { return part(worker).stages[direction].data(); }
  void count_connection(size_t worker) { part(worker).connections.add(1); }

  void add_to(StepTotals& totals) const;

 private:
  struct Part {
    explicit Part(const ByDirection<size_t>& sizes);

    Counter connections;
    ByDirection<std::vector<StageCounters>> stages;
  };

  Part& part(size_t worker) { return parts_.of(worker, workers_, sizes_); }

  RouteOutline outline_;
  ByDirection<size_t> sizes_;
  size_t workers_;
  WorkerParts<Part> parts_;
};

struct RouteReport {
  std::string name{};  // its position from 1, or `default`
  std::shared_ptr<const RouteOutline> outline{};
  uint64_t connections = 0;
  ByDirection<std::vector<StepTotal>> steps{};  // as in the outline
};

// The counts of one listener's steps, through reloads and upgrades. A step keeps its count for as long as it is in the
// file, whichever route's connections have added to it. For the control thread.
class StepLedger {
 public:
  // The routes of a new configuration, in order. `fallback` may be null.
  void configure(std::vector<std::shared_ptr<RouteStats>> routes, std::shared_ptr<RouteStats> fallback);
  void forget_unused_routes();  // but for what they counted
  std::vector<RouteReport> report() const;

  // From one engine to the next.
  std::vector<KeyedStepTotal> save() const;
  void add(const std::vector<KeyedStepTotal>& earlier);

 private:
  StepTotals totals() const;

  std::vector<std::shared_ptr<RouteStats>> current_;
  bool has_fallback_ = false;                          // as the last of those
  std::vector<std::shared_ptr<RouteStats>> replaced_;  // that connections may still count into
  StepTotals earlier_;
};

}  // namespace culvert
