#include "config/link.h"

#include <fmt/core.h>

#include "config/conditions.h"
#include "config/context.h"
#include "core/protocol/frame_codec.h"

namespace culvert::config {
namespace {

constexpr int64_t kMostLinkRequests = 1'000'000'000'000;

bool has_fields(const TemplateSpec& text) {
  return std::ranges::any_of(text, [](const TemplatePart& part) { return !part.field.empty(); });
}

Type<TemplateSpec> own_message() {
  return then(template_text(), [](TemplateSpec text, const Value& value) {
    if (!has_fields(text) && text.front().text.empty()) value.fail("it is empty");
    return text;
  });
}

Type<std::string> expected_bytes() {
  return then(own_message(), [](TemplateSpec text, const Value& value) {
    if (has_fields(text)) value.fail("it cannot name a field; write %%{ to mean %{ literally");
    return std::move(text.front().text);
  });
}

Type<ExchangeSpec> sign_on_step() {
  return section<ExchangeSpec>(
      {
          {"send", &ExchangeSpec::send, own_message(), "A message, which culvert frames."},
          {"expect", &ExchangeSpec::expect, expected_bytes(), "Must stand in an answer, within connect_timeout."},
      },
      [](const ExchangeSpec&, Fields& fields) {
        if (!fields.has("send") && !fields.has("expect")) fields.refuse("send", R"(give "send", "expect" or both)");
      });
}

Type<HeartbeatSpec> heartbeat() {
  return section<HeartbeatSpec>({
      {"every", &HeartbeatSpec::every, period(), "It is sent after this much silence.", Need::required},
      {"send", &HeartbeatSpec::send, own_message(), "A message, which culvert frames.", Need::required},
      {"expect", &HeartbeatSpec::expect, expected_bytes(), "Must stand in the answer, within reply_timeout."},
  });
}

Type<UnsolicitedSpec> unsolicited() {
  struct Draft : UnsolicitedSpec {
    bool drops = false;
  };
  const auto draft = section<Draft>(
      {
          {"when", &Draft::when, condition(), "Which of the server's messages.", Need::required},
          {"reply", &Draft::reply, own_message(), "Answers the server with this message."},
          {"drop", &Draft::drops, boolean(), "Discards it."},
      },
      [](const Draft& read, Fields& fields) {
        if (fields.sound("drop") && fields.has("reply") == read.drops) {
          fields.refuse("reply", R"(give either "reply" or "drop: true")");
        }
      });
  return then(draft, [](const Draft& read, const Value&) -> UnsolicitedSpec { return read; });
}

void check_own_message(const TemplateSpec& text, const PipelineSpec& scope, const FramingSpec& framing,
                       const std::string& user) {
  for (const TemplatePart& part : text) {
    if (!part.field.empty()) require_field(part.field, scope, user);
  }
  if (text.empty() || has_fields(text)) return;
  FrameWriter frames;
  frames.reset({0, kLargestMaxLength});
  const Refusal refusal = FrameCodec(framing, Direction::request).encode(text.front().text, frames);
  if (refusal == Refusal::none) return;
  throw std::invalid_argument(fmt::format(
      "{} has a message that this framing cannot carry: {}; write it without its framing", user, describe(refusal)));
}

}  // namespace

Type<LinkSpec> link() {
  return section<LinkSpec>({
      {"open", &LinkSpec::open, list_of(sign_on_step()), "The sign-on, before any client's request."},
      {"heartbeat", &LinkSpec::heartbeat, switchable(heartbeat()),
       "Sent on a silent connection. No answer is a failed server."},
      {"unsolicited", &LinkSpec::unsolicited, list_of(unsolicited()), "What the server says unasked."},
      {"max_requests", &LinkSpec::max_requests, or_word("off", integer(1, kMostLinkRequests)),
       "Then the connection is replaced. Default: off."},
      {"max_age", &LinkSpec::max_age, timeout(), "Then the connection is replaced. Default: off."},
      {"idle_timeout", &LinkSpec::idle_timeout, timeout(), "Closes a connection that no client uses. Default: off."},
  });
}

void check_link(const OutletSpec& outlet, const RouteSpec& route, const Value& step) {
  const auto& upstreams = step.context().upstreams;
  const auto found = upstreams.find(outlet.upstream);
  if (found == upstreams.end() || !found->second || !found->second->link) return;
  const LinkSpec& spec = *found->second->link;
  const std::string user = fmt::format("the link of {}", quote(outlet.upstream));
  if (!outlet.shares_links()) {
    return step.warn(fmt::format(
        "{} does not apply here: it is for shared connections, which only multiplex and one-way spread have", user));
  }

  const PipelineSpec scope{.fields = route.fields_of(outlet)};
  const FramingSpec& framing = *route.requests_of(outlet);
  std::vector<ExchangeSpec> exchanges = spec.open;
  if (spec.heartbeat) exchanges.push_back(*spec.heartbeat);
  for (const ExchangeSpec& exchange : exchanges) {
    check_own_message(exchange.send, scope, framing, user);
    if (!exchange.expect.empty() || outlet.is_one_way() || !spec.unsolicited.empty()) continue;
    step.warn(
        fmt::format(R"({} has a "send" with no "expect"; if the server answers it, a client may get that)", user));
  }
  for (const UnsolicitedSpec& rule : spec.unsolicited) {
    check_own_message(rule.reply, scope, framing, user);
    for (const AlternativeSpec& alternative : rule.when) {
      for (const auto& test : alternative.tests) require_field(test.first, scope, user);
    }
  }
}

}  // namespace culvert::config
