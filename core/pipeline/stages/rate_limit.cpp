#include "core/pipeline/stages/rate_limit.h"

#include <stdexcept>

#include "core/pipeline/stages/rate_limiter.h"

namespace culvert {
namespace {

using UnitCost = std::chrono::duration<double, Duration::period>;

class RateLimit final : public Stage {
 public:
  RateLimit(RateLimitSpec::Unit unit, UnitCost unit_cost, std::shared_ptr<SharedBucket> shared)
      : unit_(unit), unit_cost_(unit_cost), shared_(std::move(shared)) {}

  Verdict process(Message& message, StageContext& context) override {
    const double units = unit_ == RateLimitSpec::Unit::bytes ? static_cast<double>(message.bytes().size()) : 1;
    const auto cost = std::chrono::duration_cast<Duration>(unit_cost_ * units + Duration(1) / 2.0);
    const TimePoint due = context.state<RateLimiter>().spend(cost, shared_.get(), context);
    return due > context.now() ? Verdict::hold(due) : Verdict::pass();
  }

  void on_abandon(StageStateSlot& state, TimePoint now) override {
    if (shared_) state.as<RateLimiter>().give_back(*shared_, now);
  }

 private:
  RateLimitSpec::Unit unit_;
  UnitCost unit_cost_;
  std::shared_ptr<SharedBucket> shared_;
};

}  // namespace

StageFactory compile(const RateLimitSpec& spec, const StageEnvironment& environment) {
  // A stream of bytes flows evenly if it goes in pieces that take no longer than this.
  constexpr Duration kPieceTime = 10ms;
  if (spec.per_second == 0) throw std::invalid_argument("the rate must be at least 1");
  const UnitCost unit_cost = std::chrono::duration<double>(1) / static_cast<double>(spec.per_second);
  const bool is_shared = spec.scope == RateLimitSpec::Scope::listener;
  return copies_of(RateLimit(spec.unit, unit_cost, is_shared ? environment.shared_bucket() : nullptr),
                   {.needs_messages = spec.unit == RateLimitSpec::Unit::messages,
                    .has_state = true,
                    .largest_piece = static_cast<size_t>(std::max(kPieceTime / unit_cost, 1.0))});
}

}  // namespace culvert
