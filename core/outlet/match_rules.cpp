#include "core/outlet/match_rules.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/framing/length_field.h"
#include "core/protocol/json/index.h"

namespace culvert {
namespace {

constexpr size_t kMostIdDigits = 9;
constexpr size_t kExactDigits = 15;  // of a double

// Each client's own pipeline has applied its limit.
FramingSpec without_limit(const FramingSpec& framing) { return {framing.format, kLargestMaxLength}; }

bool is_json_member(std::string_view name) {
  return name.starts_with("json.") && std::isdigit(static_cast<unsigned char>(name[5])) == 0;
}

bool is_json_array(Bytes message) {
  const size_t start = message.find_first_not_of(" \t\r\n");
  return start != Bytes::npos && message[start] == '[';
}

size_t count_json_quotes(Bytes json) {
  size_t count = 0;
  for (size_t at = 0; at < json.size(); at += json[at] == '\\' ? 2 : 1) count += json[at] == '"' ? 1 : 0;
  return count;
}

// A server may write 1.0 back as 1, and round what a double cannot hold.
uint64_t hash_of_value(FieldValue value) {
  const bool is_plain = value.bytes.size() <= kExactDigits && value.bytes.find_first_of(".eE-") == Bytes::npos;
  const auto number = value.type == FieldValue::Type::number && !is_plain ? parse_number(value.bytes) : std::nullopt;
  if (!number) return stable_hash(value.bytes);
  std::array<char, 32> text;
  const auto written = fmt::format_to_n(text.data(), text.size(), "{}", static_cast<double>(*number) + 0.0);
  return stable_hash({text.data(), std::min(written.size, text.size())});
}

}  // namespace

bool MatchRules::are_needed(const WireProtocol& wire) {
  return !wire.by_field.fields.empty() || !wire.no_reply.empty() || !wire.last_reply.empty();
}

MatchRules::MatchRules(const WireProtocol& wire)
    : requests_(without_limit(*wire.requests), Direction::request),
      replies_(without_limit(*wire.replies), Direction::reply),
      shortest_request_(wire.id.request_offset + wire.id.bytes),
      rewrites_(!wire.by_field.fields.empty() && wire.by_field.rewrite) {
  FieldSet fields(wire.fields);
  no_reply_ = Condition(wire.no_reply, fields);
  last_reply_ = Condition(wire.last_reply, fields);
  for (const std::string& name : wire.by_field.fields) {
    fit_ids_to(name, *request_fields_.emplace_back(fields.at(name)), wire.fields);
    if (is_json_member(name)) members_.push_back(request_fields_.back());
  }
  for (const std::string& name : wire.by_field.reply_fields) {
    fit_ids_to(name, *reply_fields_.emplace_back(fields.at(name)), wire.fields);
  }
  const std::string name = fmt::format("{}", fmt::join(wire.by_field.fields, " or "));
  lacking_ = fmt::format("it has no {}, so its reply could not be matched", name);
  too_long_ = fmt::format("its {} is longer than {} bytes", name, kLongestValue);
  unusable_ = fmt::format("its {} is neither text nor a number, as rewrite: false needs", name);
  repeated_ = fmt::format("it has {} twice, and servers differ on which one counts", name);
  no_room_ = fmt::format("its {} cannot hold a number of culvert's; try rewrite: false", name);
}

void MatchRules::fit_ids_to(const std::string& name, const Field& field, std::span<const FieldSpec> defined) {
  const auto own = std::ranges::find(defined, name, &FieldSpec::name);
  if (own == defined.end()) {
    // The numeric ids of protocols have 16 bits.
    if (field.traits().is_number) largest_ = std::min<uint64_t>(largest_, UINT16_MAX);
    return;
  }
  is_captured_ |= std::holds_alternative<CaptureSpec>(own->definition);
  const auto* slice = std::get_if<SliceSpec>(&own->definition);
  if (!slice) return;
  if (slice->format) {
    const LengthField number({.length_bytes = slice->bytes, .format = *slice->format});
    largest_ = std::min<uint64_t>(largest_, number.largest());
    return;
  }
  if (width_ == 0) width_ = slice->bytes;
  uint64_t nines = 0;
  for (size_t digit = 0; digit < std::min(slice->bytes, kMostIdDigits); ++digit) nines = 10 * nines + 9;
  largest_ = std::min(largest_, nines);
}

// On the wire our ids start at 1, since some servers take 0 for none.
std::optional<uint64_t> MatchRules::id_in(Bytes message, std::span<const FieldPointer> fields,
                                          FieldContext& context) const {
  if (fields.empty()) return std::nullopt;
  if (rewrites_) {
    const std::optional<uint64_t> number = whole_number(fields.front()->get(message, context), largest_);
    return number > 0U ? std::optional(*number - 1) : std::nullopt;
  }
  uint64_t id = 0;
  for (const FieldPointer& field : fields) {
    const FieldValue value = field->get(message, context);
    if (!value || value.type == FieldValue::Type::json) return std::nullopt;
    id = mix(id) + hash_of_value(value);
  }
  return id;
}

// A server gives null to whoever it cannot understand, and may spell an object anew or take the first of two members.
// Any of those could give this request's reply the value of another's.
std::string_view MatchRules::check_untouched(Bytes message, Message::Memory& memory) const {
  for (const FieldPointer& field : request_fields_) {
    const FieldValue value = field->get(message, memory.fields);
    if (!value) return lacking_;
    if (value.type == FieldValue::Type::json) return unusable_;
    if (std::ranges::count(members_, field) == 0) continue;
    // Setting a member leaves only one of its name.
    Message copy(message, memory);
    copy.set(*field, value);
    if (count_json_quotes(copy.bytes()) != count_json_quotes(message)) return repeated_;
  }
  return {};
}

MatchRules::Reading MatchRules::read_request(Bytes frame, Memory memory) const {
  Reading request{.frame = requests_.open(frame, memory.joined)};
  std::string& script_error = memory.message.fields.script_error;
  script_error.clear();
  const Message message(request.frame.message, memory.message);
  if (!members_.empty() && is_json_array(message.bytes())) {
    // It would pass for a notification, and its client would wait in vain.
    request.refusal = "it is an array, such as a JSON-RPC batch, whose reply could not be matched";
  } else if (!no_reply_.empty() && no_reply_.holds(message)) {
    request.gets_reply = false;
    // What does not parse lacks every field, and a server may close the shared connection over it.
    if (!members_.empty() && !index_json(message.bytes())) request.refusal = "it is not valid JSON";
  } else if (frame.size() < shortest_request_) {
    request.refusal = "it is too short to hold an id";
  } else if (rewrites_) {
    request.value = message.get(*request_fields_.front());
    if (!request.value) request.refusal = lacking_;
    if (request.value.bytes.size() > kLongestValue) request.refusal = too_long_;
  } else {
    request.refusal = check_untouched(message.bytes(), memory.message);
    if (request.refusal.empty()) request.id = id_in(message.bytes(), request_fields_, memory.message.fields);
  }
  request.is_script_error = !script_error.empty();
  if (request.is_script_error) request.refusal = script_error;
  return request;
}

MatchRules::Reading MatchRules::read_reply(Bytes frame, Memory memory) const {
  Reading reply{.frame = replies_.open(frame, memory.joined)};
  const Message message(reply.frame.message, memory.message);
  reply.is_last = last_reply_.holds(message) && memory.message.fields.script_error.empty();
  reply.id = id_in(message.bytes(), reply_fields_, memory.message.fields);
  return reply;
}

std::optional<uint64_t> MatchRules::id_as_sent(Bytes request, Memory memory) const {
  const Message message(requests_.open(request, memory.joined).message, memory.message);
  return id_in(message.bytes(), request_fields_, memory.message.fields);
}

bool MatchRules::put_id(const Reading& request, uint64_t id, Memory memory, FrameWriter& out) const {
  using enum FieldValue::Type;
  std::string& digits = memory.message.drafts[1];
  const fmt::format_int written(id + 1);
  digits.assign(width_ - std::min(width_, written.size()), '0').append(written.data(), written.size());
  const bool is_text = request.value.type == text || request.value.type == hl7;
  Message message(request.frame.message, memory.message);
  if (message.set(*request_fields_.front(), {digits, is_text ? text : number}) != SetResult::done) return false;
  if (is_captured_ && id_in(message.bytes(), request_fields_, memory.message.fields) != id) return false;
  return requests_.rewrite(request.frame, message.bytes(), out) == Refusal::none;
}

bool MatchRules::put_value(const Reading& reply, FieldValue value, Memory memory, FrameWriter& out) const {
  const Field& field = *reply_fields_.front();
  std::string& escaped = memory.message.drafts[1];
  escaped.clear();
  field.escape(reply.frame.message, value, escaped);
  Message message(reply.frame.message, memory.message);
  return message.set(field, {escaped, value.type}) == SetResult::done &&
         replies_.rewrite(reply.frame, message.bytes(), out) == Refusal::none;
}

}  // namespace culvert
