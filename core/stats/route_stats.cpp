#include "core/stats/route_stats.h"

#include <utility>

#include "core/spec/spec.h"

namespace culvert {
namespace {

StepTotal total_of_step(const StepOutline& step, const std::vector<StageCounters>& stages) {
  if (step.stage == StepOutline::kDecode) {
    StepTotal decoded;
    for (const StageCounters& stage : stages) decoded.taken += stage.ended.get();
    return decoded;
  }
  const uint64_t ended = stages[step.stage].ended.get();
  const bool is_last = step.stage + 1 == stages.size();
  return {step.takes_what_ends || is_last ? ended : stages[step.stage].taken.get(), ended};
}

}  // namespace

StepTotal& StepTotal::operator+=(const StepTotal& other) {
  taken += other.taken;
  ended += other.ended;
  return *this;
}

RouteStats::Part::Part(const ByDirection<size_t>& sizes)
    : stages{{std::vector<StageCounters>(sizes[Direction::request]),
              std::vector<StageCounters>(sizes[Direction::reply])}} {}

RouteStats::RouteStats(const RouteSpec& route, const RouteConditions* conditions, size_t workers)
    : outline_(RouteOutline::of(route, conditions)),
      sizes_{{route.requests.stages.size() + 1, route.replies.stages.size() + 1}},
      workers_(workers) {}

void RouteStats::add_to(StepTotals& totals) const {
  const auto add = [&totals](uint64_t key, StepTotal total) {
    if (total != StepTotal()) totals[key] += total;
  };
  parts_.each([&](const Part& each) {
    add(outline_.key, {.taken = each.connections.get()});
    for (const Direction direction : kDirections) {
      for (const StepOutline& step : outline_.steps[direction])
        add(step.key, total_of_step(step, each.stages[direction]));
    }
  });
}

void StepLedger::configure(std::vector<std::shared_ptr<RouteStats>> routes, std::shared_ptr<RouteStats> fallback) {
  has_fallback_ = fallback != nullptr;
  if (fallback) routes.push_back(std::move(fallback));
  for (auto& route : std::exchange(current_, std::move(routes))) replaced_.push_back(std::move(route));
  forget_unused_routes();
}

void StepLedger::forget_unused_routes() {
  std::erase_if(replaced_, [this](const std::shared_ptr<RouteStats>& route) {
    if (route.use_count() > 1) return false;
    route->add_to(earlier_);
    return true;
  });
  replaced_.shrink_to_fit();
  StepTotals kept;
  for (const auto& route : current_) {
    kept.insert(earlier_.extract(route->outline().key));
    for (const auto& steps : route->outline().steps) {
      for (const StepOutline& step : steps) kept.insert(earlier_.extract(step.key));
    }
  }
  earlier_ = std::move(kept);
}

StepTotals StepLedger::totals() const {
  StepTotals all = earlier_;
  for (const auto& route : current_) route->add_to(all);
  for (const auto& route : replaced_) route->add_to(all);
  return all;
}

std::vector<KeyedStepTotal> StepLedger::save() const {
  std::vector<KeyedStepTotal> all;
  for (const auto& [key, total] : totals()) all.push_back({key, total});
  return all;
}

void StepLedger::add(const std::vector<KeyedStepTotal>& earlier) {
  for (const auto& [key, total] : earlier) earlier_[key] += total;
}

std::vector<RouteReport> StepLedger::report() const {
  StepTotals all = totals();
  // Of two routes with the same conditions, only the first gets any client.
  const auto take = [&all](uint64_t key) {
    const auto entry = all.extract(key);
    return entry ? entry.mapped() : StepTotal();
  };
  std::vector<RouteReport> reports;
  reports.reserve(current_.size());
  for (const auto& route : current_) {
    const bool is_fallback = has_fallback_ && route == current_.back();
    RouteReport report{.name = is_fallback ? "default" : std::to_string(reports.size() + 1),
                       .outline = {route, &route->outline()},
                       .connections = take(route->outline().key).taken};
    for (const Direction direction : kDirections) {
      for (const StepOutline& step : route->outline().steps[direction])
        report.steps[direction].push_back(take(step.key));
    }
    reports.push_back(std::move(report));
  }
  return reports;
}

}  // namespace culvert
