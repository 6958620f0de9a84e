#pragma once

#include "core/pipeline/stage.h"

namespace culvert {

// Holds messages back to so many, or so many bytes, a second.
class RateLimit final : public Stage {
 public:
  enum class Unit : uint8_t { messages, bytes };
  enum class Scope : uint8_t { connection, listener };

  // Throws std::invalid_argument for a rate of 0.
  RateLimit(Unit unit, uint64_t per_second, Scope scope);

  Verdict process(Bytes& message, StageContext& context) const override;
  bool needs_messages() const override { return unit_ == Unit::messages; }
  StageNeeds needs() const override;

 private:
  Unit unit_;
  Scope scope_;
  std::chrono::duration<double, Duration::period> unit_cost_;
};

}  // namespace culvert
