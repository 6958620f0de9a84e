#include "core/pipeline/stages/rate_limit.h"

#include <algorithm>
#include <stdexcept>

namespace culvert {

RateLimit::RateLimit(Unit unit, uint64_t per_second, Scope scope) : unit_(unit), scope_(scope) {
  if (per_second == 0) throw std::invalid_argument("the rate must be at least 1");
  unit_cost_ = std::chrono::duration<double>(1) / static_cast<double>(per_second);
}

Verdict RateLimit::process(Bytes& message, StageContext& context) const {
  const double units = unit_ == Unit::bytes ? static_cast<double>(message.size()) : 1;
  const auto cost = std::chrono::duration_cast<Duration>(unit_cost_ * units + Duration(1) / 2.0);
  return context.admit(cost) ? Verdict::pass : Verdict::wait;
}

StageNeeds RateLimit::needs() const {
  // A stream of bytes flows evenly if it goes in pieces that take no longer than this.
  constexpr Duration kPieceTime = 10ms;
  return {.allowance = scope_ == Scope::listener ? StageNeeds::Allowance::listener : StageNeeds::Allowance::connection,
          .largest_piece = static_cast<size_t>(std::max(kPieceTime / unit_cost_, 1.0))};
}

}  // namespace culvert
