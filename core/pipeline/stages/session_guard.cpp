#include "core/pipeline/stages/session_guard.h"

namespace culvert {
namespace {

class SessionGuard final : public Stage {
 public:
  explicit SessionGuard(const Protocol& protocol) : protocol_(&protocol) {}

  Verdict process(Message& message, StageContext& context) override {
    if (!protocol_->binds_later_requests(message.bytes())) return Verdict::pass();
    constexpr Bytes kCause = "a login or a transaction is not possible here, since culvert has several forward steps";
    std::string reply;
    protocol_->error_reply(message.bytes(), RequestError::refused, kCause, reply);
    context.answer(reply);
    return context.close_client(std::string(kCause));
  }

 private:
  const Protocol* protocol_;
};

}  // namespace

StageFactory compile(const SessionGuardSpec& /*spec*/, const StageEnvironment& environment) {
  return copies_of(SessionGuard(*environment.protocol), {.answers = true});
}

}  // namespace culvert
