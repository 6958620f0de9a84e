#include <array>
#include <bitset>
#include <stdexcept>

#include "core/protocol/protocol.h"
#include "tests/fuzz/target.h"

// The input is a byte with the size of a value, the value, and a message. Every protocol gets them.
namespace culvert::fuzz {
namespace {

struct Subject {
  std::unique_ptr<const Field> field;
  bool is_read_back;
};
using Fields = std::vector<Subject>;

Fields every_field() {
  Fields fields;
  for (const Protocol& protocol : protocols()) {
    for (const std::string_view name : protocol.field_names) {
      // RFC 3164 has no escapes, so the start of a new text can be read as a tag.
      fields.push_back({protocol.field(name), protocol.field_prefix != "syslog" || name != "text"});
      assert(fields.back().field);
    }
  }
  return fields;
}

bool means_the_same(const Field& field, FieldValue got, Bytes given) {
  if (got.bytes == given) return true;                       // an empty value may be a missing one
  if (got.bytes.find("\uFFFD") != Bytes::npos) return true;  // JSON has that for bytes that are not UTF-8
  if (got.type == FieldValue::Type::number) return parse_number(got.bytes) == parse_number(given);
  try {
    return got.bytes == field.canonical(given);
  } catch (const std::invalid_argument&) {
    return false;
  }
}

// As a template of one value does it.
void check_set(const Subject& subject, Bytes message, FieldValue value) {
  const Field& field = *subject.field;
  std::string text;
  field.escape(message, value, text);
  std::string changed;
  if (field.set(message, FieldValue::text(text), changed) != SetResult::done) return;
  FieldContext context;
  const FieldValue got = field.get(changed, context);
  assert(!subject.is_read_back || value.type != FieldValue::Type::text || means_the_same(field, got, value.bytes));
}

void check_field(const Subject& subject, Bytes message, Bytes value) {
  const Field& field = *subject.field;
  FieldContext context;
  const FieldValue found = field.get(message, context);
  const std::string copy(found.bytes);  // so that ASan sees every byte
  const FieldTraits traits = field.traits();
  if (found && traits.is_number) assert(parse_number(copy));
  if (found && traits.is_switch) assert(copy == "true" || copy == "false");
  if (!traits.can_be_set) return;
  check_set(subject, message, FieldValue::text(value));
  if (found) check_set(subject, message, {copy, found.type});
  std::string changed;
  field.set(message, FieldValue::text(value), changed);
}

// What a framing agrees to write, it reads as one frame.
Refusal check_written(const Protocol& protocol, Direction direction, Bytes message) {
  const auto framing = make_framing({ProtocolSpec{std::string(protocol.name)}, kMiB}, direction);
  FrameWriter out;
  out.reset({0, kMiB});
  std::array<Frame, 2> frames{{{message, message}}};
  const Refusal refusal = framing->encode(std::span(frames).first(1), out).refusal;
  if (refusal != Refusal::none) return refusal;
  // A count that stands before no < is one only on a connection that has sent counted frames.
  ScanState state{.history = protocol.name == "syslog" ? History::counted : History::none};
  const Cuts cuts = framing->cut(out.wire(), state, frames);
  // A reply in RTU is passed on whatever its length.
  if (protocol.name == "modbus_rtu" && direction == Direction::reply) return refusal;
  assert(cuts.count <= 1 && cuts.consumed == out.wire().size());
  return refusal;
}

void check_protocol(const Protocol& protocol, Bytes message, Bytes value) {
  protocol.expects(message);
  if (protocol.gateway && protocol.gateway->fits) protocol.gateway->fits(value, message);
  if (protocol.gateway && protocol.gateway->is_broadcast) protocol.gateway->is_broadcast(message);
  for (const Direction direction : {Direction::request, Direction::reply}) check_written(protocol, direction, message);
  if (protocol.escape) {
    for (const FieldValue::Type type : {FieldValue::Type::text, FieldValue::Type::json, FieldValue::Type::hl7}) {
      for (const Bytes start : {Bytes(), message.substr(0, value.size())}) {
        std::string out(start);
        protocol.escape(message, {value, type}, out);
        assert(out.starts_with(start));
      }
    }
  }
  if (!protocol.error_reply) return;
  for (const RequestError error : {RequestError::refused, RequestError::no_reply}) {
    std::string with_text;
    std::string without;
    if (!protocol.error_reply(message, error, value, with_text)) continue;
    protocol.error_reply(message, error, {}, without);
    // No text makes a reply one that cannot be sent.
    if (check_written(protocol, Direction::reply, without) != Refusal::none) continue;
    assert(check_written(protocol, Direction::reply, with_text) == Refusal::none);
  }
}

struct TwoShards final : Shards {
  Id of(Bytes key) const override { return 1 + key.size() % 2; }
  Id first() const override { return 1; }
  Id first_up() const override { return 2; }
};

// `talk` is requests and replies, each behind a byte of choices.
void check_session(const Protocol& protocol, Bytes saved, Bytes talk) {
  std::unique_ptr<Session> session = protocol.make_session({});
  try {
    session = protocol.make_session(saved);
  } catch (const std::invalid_argument&) {
    if (saved.size() > 1) return;
  }
  const TwoShards shards;
  std::string reply;
  while (talk.size() > 1) {
    const std::bitset<8> choices(talk[0]);
    talk.remove_prefix(1);
    const Direction direction = choices[0] ? Direction::reply : Direction::request;
    std::array<Frame, 1> frames;
    ScanState state;
    const Cuts cuts =
        make_framing({ProtocolSpec{std::string(protocol.name)}, kMiB}, direction)->cut(talk, state, frames);
    if (cuts.count == 0) return;
    talk.remove_prefix(cuts.consumed);
    if (direction == Direction::reply) {
      reply = frames[0].wire;
      if (session->needs_own()) session->hear(reply);
    } else {
      const Situation situation{choices[1] ? &shards : nullptr, !choices[2], choices[4]};
      const Dispatch next = session->dispatch(choices[5] ? Bytes() : frames[0].wire, situation);
      const bool is_shared = next.kind == Dispatch::Kind::shared || next.kind == Dispatch::Kind::login;
      if (is_shared) assert(check_written(protocol, Direction::request, next.bytes) == Refusal::none);
      if (next.kind >= Dispatch::Kind::answer)
        assert(check_written(protocol, Direction::reply, next.bytes) == Refusal::none);
      if (next.kind == Dispatch::Kind::login) session->end_login(reply);
      std::string joined;
      if (next.kind == Dispatch::Kind::split) session->join(std::vector(next.parts.size(), reply), joined);
    }
    if (choices[6]) session->end_own();
    const std::string now = session->save();
    assert(protocol.make_session(now)->save() == now);
  }
}

}  // namespace

void test_one(Bytes input) {
  static const Fields kFields = every_field();
  if (input.empty()) return;
  const Bytes value = input.substr(1, static_cast<uint8_t>(input[0]));
  const Bytes message = input.substr(1 + value.size());
  for (const Subject& subject : kFields) check_field(subject, message, value);
  for (const Protocol& protocol : protocols()) {
    if (protocol.field) check_protocol(protocol, message, value);
    if (protocol.make_session) check_session(protocol, value, message);
  }
}

}  // namespace culvert::fuzz
