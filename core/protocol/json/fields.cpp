#include "core/protocol/json/fields.h"

#include <algorithm>
#include <charconv>
#include <vector>

#include "core/framing/search.h"
#include "core/protocol/json/index.h"
#include "core/protocol/json/text.h"

namespace culvert {
namespace {

// Token 0 is the whole message, which is never a member or an element.
constexpr uint32_t kNoJsonToken = 0;

// One part of a path.
struct JsonStep {
  explicit JsonStep(std::string_view part) : name(part) {
    size_t number = 0;
    std::from_chars(part.begin(), part.end(), number);
    if (std::to_string(number) == part) element = number;
  }

  std::string name;
  std::optional<size_t> element;
};

bool json_escaped_name_is(Bytes written, Bytes name) {
  // An escape has at most six bytes for each that it stands for, so the buffer stays small.
  if (written.size() > 6 * name.size()) return false;
  thread_local std::string unescaped;
  unescaped.clear();
  append_json_unescaped(written, unescaped);
  return unescaped == name;
}

// Calls `visit` with the value's token for each member of this name. The name is two tokens before it.
void visit_json_members(const JsonIndex& index, uint32_t object, Bytes name, auto visit) {
  const uint32_t closer = index.after[object] - 1;
  for (uint32_t token = object + 1; token < closer; token = index.after[token + 2] + 1) {
    // Most names differ in their first byte, which is quicker to reach than their size.
    const char first = index.message[index.starts[token] + 1];
    if (first != name[0] && first != '\\') continue;
    const Bytes written = index.inside_quotes(token);
    const bool is_escaped = index.has_escapes && written.find('\\') != Bytes::npos;
    if (is_escaped ? json_escaped_name_is(written, name) : written == name) visit(token + 2);
  }
}

uint32_t json_child(const JsonIndex& index, uint32_t parent, const JsonStep& step) {
  uint32_t child = kNoJsonToken;
  if (index.first_byte(parent) == '{') {
    visit_json_members(index, parent, step.name, [&](uint32_t value) { child = value; });
  } else if (index.first_byte(parent) == '[' && step.element) {
    const uint32_t closer = index.after[parent] - 1;
    child = parent + 1;
    for (size_t left = *step.element; left > 0 && child < closer; --left) child = index.after[child] + 1;
    if (child >= closer) return kNoJsonToken;
  }
  return child;
}

class JsonField final : public Field {
 public:
  explicit JsonField(std::vector<JsonStep> path) : path_(std::move(path)) {}

  FieldValue get(Bytes message, FieldContext& context) const override {
    const JsonIndex* const index = index_json(message);
    if (index == nullptr) return {};
    uint32_t token = 0;
    for (const JsonStep& step : path_) {
      token = json_child(*index, token, step);
      if (token == kNoJsonToken) return {};
    }
    const char first = index->first_byte(token);
    if (first != '"') return {index->value(token), first <= '9' ? FieldValue::Type::number : FieldValue::Type::json};
    const Bytes inside = index->inside_quotes(token);
    if (!index->has_escapes || inside.find('\\') == Bytes::npos) return FieldValue::text(inside);
    context.scratch.clear();
    append_json_unescaped(inside, context.scratch);
    return FieldValue::text(context.scratch);
  }

  SetResult set(Bytes message, FieldValue value, std::string& out) const override {
    const JsonIndex* const index = index_json(message);
    if (index == nullptr) return SetResult::no_place;
    const char* done = message.begin();
    const auto leave_out = [&](const char* start, const char* end) {
      out.append(done, static_cast<size_t>(start - done));
      done = end;
    };

    uint32_t token = 0;
    std::span<const JsonStep> rest = path_;
    for (; !rest.empty(); rest = rest.subspan(1)) {
      const uint32_t child = json_child(*index, token, rest[0]);
      if (child == kNoJsonToken) break;
      // Some parsers take the first of repeated names, so only the one that counts may stay.
      if (index->first_byte(token) == '{') {
        visit_json_members(*index, token, rest[0].name, [&](uint32_t same) {
          if (same != child)
            leave_out(&message[index->starts[same - 2]], &message[index->starts[index->after[same] + 1]]);
        });
      }
      token = child;
    }

    if (rest.empty()) {
      leave_out(index->value(token).begin(), index->value(token).end());
      append_json_value(value, out);
    } else if (index->first_byte(token) == '{' && !needs_new_array(rest)) {
      const uint32_t closer = index->after[token] - 1;
      const char* const end = index->between(token, closer).end();
      leave_out(end, end);
      if (closer != token + 1) out += ',';
      append_member(rest, value, out);
    } else {
      out.clear();
      return SetResult::no_place;
    }
    leave_out(message.end(), message.end());
    return SetResult::done;
  }

  // With no escapes, every value stands in the message as it is.
  bool may_be(Bytes message, Bytes text) const override {
    return text.empty() || find_bytes(message, text) != Bytes::npos || message.find('\\') != Bytes::npos;
  }

  bool reserve(Bytes message, const Stopwatch& used) const override { return reserve_json_index(message, used); }

  FieldTraits traits() const override { return {.can_be_set = true, .is_costly = true}; }

 private:
  // Whoever sets tags.0 where there are no tags does not mean {"0": ...}.
  static bool needs_new_array(std::span<const JsonStep> missing) {
    return std::any_of(missing.begin() + 1, missing.end(),
                       [](const JsonStep& step) { return step.element.has_value(); });
  }

  static void append_member(std::span<const JsonStep> path, FieldValue value, std::string& out) {
    for (const JsonStep& step : path) {
      append_json_string(step.name, out);
      out += &step == &path.back() ? ":" : ":{";
    }
    append_json_value(value, out);
    out.append(path.size() - 1, '}');
  }

  std::vector<JsonStep> path_;
};

}  // namespace

std::unique_ptr<const Field> json_field(std::string_view name) {
  std::vector<JsonStep> path;
  for (size_t start = 0; start <= name.size();) {
    const size_t end = std::min(name.find('.', start), name.size());
    if (end == start || path.size() == kDeepestJson) return nullptr;
    path.emplace_back(name.substr(start, end - start));
    start = end + 1;
  }
  return std::make_unique<JsonField>(std::move(path));
}

}  // namespace culvert
