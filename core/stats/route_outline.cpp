#include "core/stats/route_outline.h"

#include <fmt/format.h>

#include <array>
#include <boost/unordered/unordered_flat_set.hpp>

#include "core/base/hash.h"
#include "core/base/text.h"
#include "core/stats/condition_text.h"

namespace culvert {
namespace {

std::string framing_name(const FramingSpec& framing) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"length_field", "line", "delimiter", "fixed_length", "varint", "raw", "", "script"});
  static_assert(kNames.size() == std::variant_size_v<FramingSpec::Format>);
  const auto* protocol = std::get_if<ProtocolSpec>(&framing.format);
  return protocol ? protocol->name : std::string(kNames[framing.format.index()]);
}

// Fills in what a stage says of its step. One that the user did not write is left with no kind.
struct StageOutliner {
  void operator()(const FilterSpec& filter) {
    step.takes_what_ends = filter.action == FilterSpec::Action::drop;
    step.kind = step.takes_what_ends ? "drop" : "keep";
    step.key = stable_hash(filter.regex);
  }
  void operator()(const ReplaceSpec& replace) {
    step.kind = "replace";
    step.key = stable_hash(replace.regex);
  }
  void operator()(const RateLimitSpec& limit) {
    step.kind = "rate_limit";
    step.detail =
        fmt::format("{} {}/s", limit.per_second, limit.unit == RateLimitSpec::Unit::bytes ? "bytes" : "messages");
  }
  void operator()(const CopySpec& copy) { (*this)(route.outlets[copy.outlet]); }
  void operator()(const ForwardSpec& forward) { (*this)(route.outlets[forward.outlet]); }
  void operator()(const DropSpec& /*drop*/) { step.kind = "drop"; }
  void operator()(const CloseSpec& /*close*/) { step.kind = "close"; }
  void operator()(const ReplySpec& /*reply*/) { step.kind = "reply"; }
  void operator()(const RejectSpec& /*reject*/) { step.kind = "reject"; }
  void operator()(const SetSpec& set) {
    step.kind = "set";
    for (const Assignment& each : set.assignments) step.detail += (step.detail.empty() ? "" : ", ") + each.field;
  }
  void operator()(const DelaySpec& delay) {
    const auto text = [](Duration time) { return fmt::format("{:g}ms", 1000 * to_seconds(time)); };
    step.kind = "delay";
    step.detail = text(delay.min) + (delay.max > delay.min ? " to " + text(delay.max) : "");
  }
  void operator()(const CountSpec& count) {
    step.kind = "count";
    step.detail = count.name;
  }
  void operator()(const ScriptStepSpec& script) {
    step.kind = "script";
    if (script.script.spec) step.detail = std::filesystem::path(script.script.spec->path).filename();
  }
  void operator()(const RestoreSpec& /*restore*/) {}
  void operator()(const SessionGuardSpec& /*guard*/) {}

  void operator()(const OutletSpec& outlet) {
    constexpr auto kRoles = std::to_array<std::string_view>({"forward", "copy", "mirror"});
    constexpr auto kModes = std::to_array<std::string_view>({"connection", "spread", "multiplex", ""});
    step.kind = outlet.mode == Mode::echo ? "echo" : kRoles[static_cast<size_t>(outlet.role)];
    step.mode = kModes[static_cast<size_t>(outlet.mode)];
    step.upstream = outlet.upstream;
  }

  const RouteSpec& route;
  StepOutline& step;
};

std::vector<StepOutline> outline_steps(const RouteSpec& route, Direction direction, uint64_t route_key) {
  const PipelineSpec& pipeline = route.pipeline(direction);
  std::vector<StepOutline> steps;
  boost::unordered_flat_set<uint64_t> keys;
  // A key leaves the position out, so that a step keeps its count when another is put before it.
  const auto add = [&](StepOutline step, const ConditionSpec& when) {
    if (step.kind.empty()) return;
    const std::string full_when = condition_text(when, Disclosure::all);
    for (const Bytes part :
         {name_of(direction), step.kind, Bytes(full_when), Bytes(step.detail), Bytes(step.upstream), step.mode}) {
      step.key = mix(step.key + route_key + stable_hash(part));
    }
    while (!keys.insert(step.key).second) ++step.key;
    step.when = condition_text(when, Disclosure::safe);
    step.detail = printable(step.detail);
    steps.push_back(std::move(step));
  };

  const auto is_written = [](const StepSpec& step) { return step.number > 0; };
  const auto first = std::ranges::find_if(pipeline.stages, is_written);
  if (direction == Direction::reply && first == pipeline.stages.end()) return steps;
  if (pipeline.decode) {
    const bool is_implied = first != pipeline.stages.end() && first->number == 1;
    add({.position = is_implied ? 0U : 1U,
         .kind = "decode",
         .detail = framing_name(*pipeline.decode),
         .stage = StepOutline::kDecode},
        {});
  }
  uint32_t stage = 0;
  for (const StepSpec& spec : pipeline.stages) {
    StepOutline step{.position = spec.number, .stage = stage++};
    std::visit(StageOutliner{route, step}, spec.stage);
    add(std::move(step), spec.when);
  }
  if (pipeline.last_step > 0) {
    StepOutline step{.position = pipeline.last_step, .stage = stage};
    StageOutliner{route, step}(route.outlets.front());
    add(std::move(step), {});
  }
  return steps;
}

}  // namespace

RouteOutline RouteOutline::of(const RouteSpec& route, const RouteConditions* conditions) {
  RouteOutline outline;
  if (conditions) {
    outline.when = condition_text(*conditions, Disclosure::safe);
    outline.key = stable_hash(condition_text(*conditions, Disclosure::all));
  }
  for (const Direction direction : kDirections) outline.steps[direction] = outline_steps(route, direction, outline.key);
  return outline;
}

}  // namespace culvert
