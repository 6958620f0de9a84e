#pragma once

#include <stdexcept>

#include "core/pipeline/stage.h"

namespace culvert {

// Shortens a message to `limit` bytes, of which the last three are dots.
class Truncate final : public Stage {
 public:
  explicit Truncate(size_t limit) : limit_(limit) {
    if (limit < kDots.size()) throw std::invalid_argument("the limit must be at least 3");
  }

  Verdict process(Bytes& message, StageContext& context) const override {
    if (message.size() <= limit_) return Verdict::pass;
    std::string& shortened = context.scratch();
    shortened += message.substr(0, limit_ - kDots.size());
    shortened += kDots;
    message = shortened;
    return Verdict::pass;
  }

 private:
  static constexpr Bytes kDots = "...";

  size_t limit_;
};

}  // namespace culvert
