#include "core/pipeline/stages/answer.h"

#include <fmt/ranges.h>

#include <stdexcept>

#include "core/pipeline/template.h"

namespace culvert {
namespace {

class Reply final : public Stage {
 public:
  explicit Reply(Template text) : text_(std::move(text)) {}

  Verdict process(Message& message, StageContext& context) override {
    if (!text_.render(message, context.max_length(), message.draft())) return Verdict::too_long();
    message.commit();
    return Verdict::reply();
  }

 private:
  Template text_;
};

class Reject final : public Stage {
 public:
  Reject(const Protocol& protocol, Template text) : protocol_(&protocol), text_(std::move(text)) {}

  // The client must know the request in its refusal, so that is made from the one that it sent.
  Verdict process(Message& message, StageContext& context) override {
    std::string& text = message.draft();
    if (!text_.render(message, context.max_length(), text)) return Verdict::too_long();
    message.commit();
    if (!protocol_->error_reply(context.original(), RequestError::refused, text, message.draft())) {
      return context.refuse_message("rejects a message that is too malformed to be answered");
    }
    message.commit();
    return Verdict::reply();
  }

 private:
  const Protocol* protocol_;
  Template text_;
};

}  // namespace

StageFactory compile(const ReplySpec& spec, const StageEnvironment& environment) {
  return copies_of(Reply(Template::for_message(spec.text, *environment.fields, environment.protocol)),
                   {.answers = true});
}

StageFactory compile(const RejectSpec& spec, const StageEnvironment& environment) {
  if (environment.protocol && environment.protocol->error_reply) {
    return copies_of(Reject(*environment.protocol, Template::plain(spec.text, *environment.fields)), {.answers = true});
  }
  std::vector<std::string_view> names;
  for (const Protocol& protocol : protocols()) {
    if (protocol.error_reply) names.push_back(protocol.name);
  }
  throw std::invalid_argument(fmt::format(
      "only these framings have a refusal of their own: {}; for others, write the answer with reply, or use close",
      fmt::join(names, ", ")));
}

}  // namespace culvert
