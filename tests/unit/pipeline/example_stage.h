#pragma once

#include "core/pipeline/stage.h"

namespace culvert {

// Puts a number before each message, counting from `first` for each client. It tells the client how many there have
// been, when asked with COUNT and every ten seconds.
class Number final : public Stage {
 public:
  explicit Number(uint64_t first) : first_(first) {}

  Verdict process(Message& message, StageContext& context) override {
    if (message.bytes() == "COUNT") {
      tell_count(context);
      return Verdict::answered();
    }
    std::string& numbered = message.draft();
    numbered += std::to_string(first_ + context.state<Count>().messages++);
    numbered += ' ';
    numbered += message.bytes();
    message.commit();
    return Verdict::pass();
  }

  Verdict on_event(const StreamEvent& event, StageContext& context) override {
    if (event.kind == StreamEvent::Kind::timer) tell_count(context);
    if (event.kind != StreamEvent::Kind::close) context.set_timer(context.now() + 10s);
    return Verdict::pass();
  }

 private:
  struct Count final : StageState {
    explicit Count(Bytes saved) : messages(saved.empty() ? 0 : std::stoull(std::string(saved))) {}
    std::string save() const override { return std::to_string(messages); }

    uint64_t messages;
  };

  static void tell_count(StageContext& context) { context.answer(std::to_string(context.state<Count>().messages)); }

  uint64_t first_;
};

}  // namespace culvert
