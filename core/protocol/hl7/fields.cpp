#include "core/protocol/hl7/fields.h"

#include <algorithm>
#include <charconv>

#include "core/protocol/hl7/syntax.h"

namespace culvert::hl7 {
namespace {

constexpr size_t kHighestPosition = 999;

// Which piece to take at each level, counted from 0, down to `level`.
struct Path {
  std::array<size_t, kSubcomponent + 1> indexes{};
  Mark level = kField;
};

// The first or second field of a header, which no escapes or separators apply to.
class MarksField final : public Field {
 public:
  MarksField(Bytes segment, size_t position) : segment_(segment), position_(position) {}

  FieldValue get(Bytes message, FieldContext& /*context*/) const override {
    const std::optional<Marks> marks = marks_of(message);
    const Bytes segment = marks ? find_segment(message, segment_, *marks) : Bytes();
    if (!marks || segment.size() <= segment_.size()) return {};
    const Bytes value = position_ == 1 ? segment.substr(3, 1) : piece_of(segment, (*marks)[kField], 1).bytes;
    return value.empty() ? FieldValue() : FieldValue{value, FieldValue::Type::hl7};
  }

 private:
  std::string segment_;
  size_t position_;
};

class PathField final : public Field {
 public:
  PathField(Bytes segment, Path path) : segment_(segment), path_(path) {}

  FieldValue get(Bytes message, FieldContext& context) const override {
    const std::optional<Marks> marks = marks_of(message);
    if (!marks) return {};
    Bytes value = find_segment(message, segment_, *marks);
    for (size_t level = kField; level <= path_.level; ++level) {
      value = piece_of(value, (*marks)[level], path_.indexes[level]).bytes;
    }
    // HL7 lets a sender leave out trailing separators, so what is empty cannot differ from what is absent.
    const Bytes separators(marks->data(), kSubcomponent + 1);
    if (value.find_first_not_of(separators) == Bytes::npos) return {};
    if (value.find_first_of(separators) != Bytes::npos) return {value, FieldValue::Type::hl7};
    if (value.find((*marks)[kEscape]) == Bytes::npos) return FieldValue::text(value);
    context.scratch.clear();
    unescape(value, *marks, context.scratch);
    return FieldValue::text(context.scratch);
  }

  SetResult set(Bytes message, FieldValue value, std::string& out) const override {
    const std::optional<Marks> marks = marks_of(message);
    if (!marks) return SetResult::no_place;
    Bytes old = find_segment(message, segment_, *marks);
    if (old.empty()) return SetResult::no_place;
    std::array<size_t, kSubcomponent + 1> padding{};
    for (size_t level = kField; level <= path_.level; ++level) {
      const Piece piece = piece_of(old, (*marks)[level], path_.indexes[level]);
      if (piece.lacking > 0 && (*marks)[level] == kUndeclared) return SetResult::no_place;
      old = piece.bytes;
      padding[level] = value.bytes.empty() ? 0 : piece.lacking;
    }
    for (const Bytes forbidden : {Bytes(marks->data(), path_.level + 1), Bytes("\r\n")}) {
      if (value.bytes.find_first_of(forbidden) != Bytes::npos) return SetResult::cannot_carry;
    }
    out.append(message.begin(), old.begin());
    for (size_t level = kField; level <= path_.level; ++level) out.append(padding[level], (*marks)[level]);
    out += value.bytes;
    out.append(old.end(), message.end());
    return SetResult::done;
  }

  void escape(Bytes message, FieldValue value, std::string& text) const override {
    const Marks marks = marks_of(message).value_or(kUsualMarks);
    escape_value(value, marks, marks, static_cast<Mark>(path_.level + 1), text);
  }

  FieldTraits traits() const override { return {.can_be_set = true}; }

 private:
  std::string segment_;
  Path path_;
};

// Takes a dot and a number off the name. Returns 0 if they are not there.
size_t take_position(std::string_view& name) {
  if (!name.starts_with('.') || name.starts_with(".0")) return 0;
  size_t position = 0;
  name = {std::from_chars(name.begin() + 1, name.end(), position).ptr, name.end()};
  return position <= kHighestPosition ? position : 0;
}

}  // namespace

std::unique_ptr<const Field> make_field(std::string_view name) {
  const auto is_name_byte = [](char byte) { return (byte >= 'A' && byte <= 'Z') || (byte >= '0' && byte <= '9'); };
  const Bytes segment = name.substr(0, 3);
  if (!std::ranges::all_of(segment, is_name_byte)) return nullptr;
  name.remove_prefix(segment.size());

  const size_t field = take_position(name);
  if (field == 0) return nullptr;
  if (is_header(segment) && field <= 2) return name.empty() ? std::make_unique<MarksField>(segment, field) : nullptr;
  // The segment's name is piece 0, and a header counts the separator after it as a field.
  Path path{.indexes = {is_header(segment) ? field - 1 : field}};
  for (const Mark level : {kComponent, kSubcomponent}) {
    if (name.empty()) break;
    const size_t position = take_position(name);
    if (position == 0) return nullptr;
    path.indexes[level] = position - 1;
    path.level = level;
  }
  return name.empty() ? std::make_unique<PathField>(segment, path) : nullptr;
}

}  // namespace culvert::hl7
