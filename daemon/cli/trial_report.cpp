#include "daemon/cli/trial_report.h"

#include <fmt/ranges.h>

#include <set>
#include <stdexcept>

#include "core/base/text.h"

namespace culvert {
namespace {

constexpr std::string_view kClient = "client";

}  // namespace

TrialReport::TrialReport(const RouteSpec& route, Direction direction, const TryOptions& options)
    : route_(route),
      direction_(direction),
      shows_(options.show),
      to_(options.to),
      needs_events_(shows_ || !to_.empty() ||
                    (direction == Direction::request && (route.outlets.size() != 1 || route.requests.last_step == 0))) {
  std::set<std::string> names{std::string(kClient)};
  for (const OutletSpec& outlet : route.outlets) {
    if (outlet.source == direction && !outlet.upstream.empty()) names.insert(outlet.upstream);
  }
  if (to_.empty() || names.contains(to_)) return;
  throw std::runtime_error(fmt::format(R"(no step sends to "{}"; --to takes {})", printable(to_),
                                       printable(fmt::to_string(fmt::join(names, ", ")))));
}

void TrialReport::trace(const StepEvent& event) {
  const bool is_wanted = to_.empty() ? shows_ || event.kind == StepEvent::Kind::forwarded : destination(event) == to_;
  if (!is_wanted) return;
  if (!shows_) {
    output_ += event.frame;
    return;
  }
  const size_t size = event.message.size();
  output_ += event.message.data() ? fmt::format("{} byte{}: {}", size, size == 1 ? "" : "s", printable(event.message))
                                  : "no message";
  output_ += "\t-> " + describe(event);
  const uint32_t step = event.step ? event.step->number : route_.pipeline(direction_).last_step;
  output_ += step > 0 ? fmt::format(" (step {})\n", step) : "\n";
}

std::string TrialReport::destination(const StepEvent& event) const {
  using enum StepEvent::Kind;
  if (event.kind == dropped || event.kind == closed) return {};
  const bool has_outlet = event.kind == copied || (event.kind == forwarded && direction_ == Direction::request);
  const bool has_server = has_outlet && route_.outlets[event.outlet].mode != Mode::echo;
  return has_server ? route_.outlets[event.outlet].upstream : std::string(kClient);
}

std::string TrialReport::describe(const StepEvent& event) const {
  switch (event.kind) {
    case StepEvent::Kind::forwarded:
      return "forwarded to " + printable(destination(event));
    case StepEvent::Kind::copied:
      return "copied to " + printable(destination(event));
    case StepEvent::Kind::answered:
      return fmt::format("{} with {}", std::holds_alternative<RejectSpec>(event.step->stage) ? "rejected" : "answered",
                         printable(event.frame));
    case StepEvent::Kind::closed:
      return "closed the client";
    case StepEvent::Kind::dropped:
      break;
  }
  return "dropped";
}

}  // namespace culvert
