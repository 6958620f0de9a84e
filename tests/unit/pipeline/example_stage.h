#pragma once

#include "core/pipeline/stage.h"

namespace culvert {

// Puts a number before each message, counting from `first` for each client.
class Number final : public Stage {
 public:
  explicit Number(uint64_t first) : first_(first) {}

  Verdict process(Message& message, StageContext& context) override {
    std::string& numbered = message.draft();
    numbered += std::to_string(first_ + context.state<Count>().messages++);
    numbered += ' ';
    numbered += message.bytes();
    message.commit();
    return Verdict::pass();
  }

 private:
  struct Count final : StageState {
    explicit Count(Bytes saved) : messages(saved.empty() ? 0 : std::stoull(std::string(saved))) {}
    std::string save() const override { return std::to_string(messages); }

    uint64_t messages;
  };

  uint64_t first_;
};

}  // namespace culvert
