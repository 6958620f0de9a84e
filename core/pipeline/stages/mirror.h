#pragma once

#include <utility>

#include "core/pipeline/stage.h"

namespace culvert {

// Copies each message, as it is here, for another upstream.
class Mirror final : public Stage {
 public:
  explicit Mirror(std::string upstream) : upstream_(std::move(upstream)) {}

  Verdict process(Bytes& message, StageContext& context) const override {
    context.mirror(message);
    return Verdict::pass;
  }
  bool needs_messages() const override { return false; }
  StageNeeds needs() const override { return {.mirror = upstream_}; }

 private:
  std::string upstream_;
};

}  // namespace culvert
