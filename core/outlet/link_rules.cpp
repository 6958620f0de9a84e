#include "core/outlet/link_rules.h"

#include <stdexcept>

#include "core/script/error.h"

namespace culvert {
namespace {

FramingSpec own_framing(const WireProtocol& wire) {
  if (!wire.requests) throw std::invalid_argument("no pipeline sends to it, so its framing is unknown");
  return {wire.requests->format};
}

// A one-way pipeline says nothing of replies, so the server is taken to speak as it is spoken to.
FramingSpec server_framing(const WireProtocol& wire) { return wire.replies ? *wire.replies : own_framing(wire); }

bool has_shared_check(const UpstreamSpec& upstream, const SharedLimits& limits) {
  return upstream.health && !upstream.health->send.empty() && limits.connections;
}

bool is_one_frame(Bytes bytes, const FrameCodec& codec) try {
  ScanState state;
  std::string joined;
  const Frame frame = codec.first_frame(bytes, state, joined);
  return frame.form <= Found::unended && frame.wire.size() == bytes.size();
} catch (const ScriptError&) {
  return false;
}

uint64_t hash_of_sign_on(std::span<const ExchangeSpec> steps) {
  uint64_t hash = 0;
  for (const ExchangeSpec& step : steps) {
    for (const TemplatePart& part : step.send) hash = mix(mix(hash) + stable_hash(part.text)) + stable_hash(part.field);
    hash = mix(hash) + stable_hash(step.expect);
  }
  return hash;
}

}  // namespace

bool LinkRules::are_needed(const UpstreamSpec& upstream, const SharedLimits& limits) {
  return upstream.link || has_shared_check(upstream, limits);
}

LinkRules::LinkRules(const UpstreamSpec& upstream, const SharedLimits& limits, const WireProtocol& wire, Login login)
    : spec_(upstream.link.value_or(LinkSpec())),
      requests_(own_framing(wire), Direction::request),
      replies_(server_framing(wire), Direction::reply),
      login_(std::move(login)),
      sessions_(wire.sessions),
      sign_on_(hash_of_sign_on(spec_.open)) {
  FieldSet fields(limits.fields);
  const auto compile = [&](const TemplateSpec& text) -> std::optional<Template> {
    if (text.empty()) return std::nullopt;
    return Template::for_message(text, fields, protocol_of(*wire.requests));
  };
  for (const ExchangeSpec& step : spec_.open) open_.push_back({compile(step.send), step.expect});
  // A client's login may lack the right to culvert's own questions.
  const bool may_ask = login_.empty();
  if (may_ask && spec_.heartbeat) heartbeat_ = Exchange{compile(spec_.heartbeat->send), spec_.heartbeat->expect};
  for (const UnsolicitedSpec& rule : spec_.unsolicited) {
    unsolicited_.push_back({Condition(rule.when, fields), compile(rule.reply)});
  }
  if (may_ask && has_shared_check(upstream, limits) && is_one_frame(upstream.health->send, requests_))
    check_ = upstream.health;
  const bool awaits_heartbeat = heartbeat_ && !heartbeat_->expect.empty();
  const bool awaits_check = check_ && !check_->expect.empty();
  if (sessions_ || (wire.one_way && (!open_.empty() || !unsolicited_.empty() || awaits_heartbeat || awaits_check))) {
    cutter_.emplace(PipelineSpec{.decode = server_framing(wire)},
                    PipelineOptions{.direction = Direction::reply, .shared_output = true});
  }
}

bool LinkRules::write(const Template& text, Message::Memory& memory, FrameWriter& out) const {
  return write(text, {}, memory, out);
}

bool LinkRules::write(const Template& text, Bytes about, Message::Memory& memory, FrameWriter& out) const {
  Message message(about, memory);
  std::string& draft = message.draft();
  return text.render(message, kLargestMaxLength, draft) && requests_.encode(draft, out) == Refusal::none;
}

bool LinkRules::is_unsolicited(Bytes message, Message::Memory& memory) const {
  return std::ranges::any_of(unsolicited_, [&](const Unsolicited& rule) { return rule.when.holds({message, memory}); });
}

bool LinkRules::answer_unsolicited(Bytes frame, Message::Memory& memory, FrameWriter& out) const {
  if (unsolicited_.empty()) return false;
  const Message message(replies_.open(frame, memory.drafts[1]).message, memory);
  for (const Unsolicited& rule : unsolicited_) {
    if (!rule.when.holds(message)) continue;
    if (rule.reply) write(*rule.reply, message.bytes(), memory, out);
    return true;
  }
  return false;
}

}  // namespace culvert
