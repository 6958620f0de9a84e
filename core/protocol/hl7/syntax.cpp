#include "core/protocol/hl7/syntax.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>

namespace culvert::hl7 {
namespace {

constexpr Bytes kEscapeLetters = "FRSTEP";  // for each Mark
constexpr Bytes kUtf8Signature = "\xef\xbb\xbf";

bool ends_segment(char byte) { return byte == '\r' || byte == '\n'; }

Bytes first_segment(Bytes text) { return {text.begin(), std::ranges::find_if(text, ends_segment)}; }

Bytes from_first_segment(Bytes message) {
  if (message.starts_with(kUtf8Signature)) message.remove_prefix(kUtf8Signature.size());
  return {std::ranges::find_if_not(message, ends_segment), message.end()};
}

// kMarkCount for an ordinary byte.
size_t mark_of(char byte, const Marks& marks) {
  return byte == kUndeclared ? marks.size() : static_cast<size_t>(std::ranges::find(marks, byte) - marks.begin());
}

// Takes what stands between two escape characters.
bool append_meaning(Bytes code, const Marks& marks, std::string& out) {
  if (code.size() == 1) {
    const size_t mark = kEscapeLetters.find(code[0]);
    if (mark == Bytes::npos || marks[mark] == kUndeclared) return false;
    out += marks[mark];
    return true;
  }
  const auto is_hex = [](unsigned char byte) { return std::isxdigit(byte) != 0; };
  if (!code.starts_with('X') || code.size() % 2 == 0 || !std::ranges::all_of(code.substr(1), is_hex)) return false;
  for (size_t at = 1; at < code.size(); at += 2) {
    uint8_t byte = 0;
    std::from_chars(&code[at], &code[at] + 2, byte, 16);
    out += static_cast<char>(byte);
  }
  return true;
}

void append_escaped(char byte, const Marks& marks, std::string& out) {
  if (const size_t mark = mark_of(byte, marks); mark < kMarkCount) {
    out += {marks[kEscape], kEscapeLetters[mark], marks[kEscape]};
  } else if (static_cast<uint8_t>(byte) < ' ' && byte != '\t' && byte != '\x1b') {
    // These could end a segment or an MLLP frame. ESC stays, since it switches between Japanese character sets.
    fmt::format_to(std::back_inserter(out), "{0}X{1:02X}{0}", marks[kEscape], static_cast<uint8_t>(byte));
  } else {
    out += byte;
  }
}

}  // namespace

std::optional<Marks> marks_of(Bytes message) {
  static constexpr std::array kDeclaredOrder{kField, kComponent, kRepetition, kEscape, kSubcomponent, kTruncation};
  message = from_first_segment(message);
  if (!is_header(message.substr(0, 3))) return std::nullopt;
  Marks marks;
  marks.fill(kUndeclared);
  size_t count = 0;
  for (const char byte : message.substr(3)) {
    if (ends_segment(byte) || byte == marks[kField]) break;
    // A control byte could end the MLLP frame of a reply that is written with it.
    const auto code = static_cast<uint8_t>(byte);
    const bool is_taken = std::isalnum(code) != 0 || code < ' ' || mark_of(byte, marks) < kMarkCount;
    if (is_taken || count == kMarkCount) return std::nullopt;
    marks[kDeclaredOrder[count++]] = byte;
  }
  return marks[kEscape] == kUndeclared ? std::nullopt : std::optional(marks);
}

Bytes find_segment(Bytes message, Bytes name, const Marks& marks) {
  for (Bytes rest = from_first_segment(message); !rest.empty();) {
    const Bytes segment = first_segment(rest);
    if (segment.starts_with(name) && (segment == name || segment[name.size()] == marks[kField])) return segment;
    rest.remove_prefix(std::min(segment.size() + 1, rest.size()));
  }
  return {};
}

Piece piece_of(Bytes text, char separator, size_t index) {
  for (; index > 0; --index) {
    const size_t at = text.find(separator);
    if (at == Bytes::npos) return {text.substr(text.size()), index};
    text.remove_prefix(at + 1);
  }
  return {text.substr(0, text.find(separator))};
}

void unescape(Bytes text, const Marks& marks, std::string& out) {
  for (size_t open = text.find(marks[kEscape]); open != Bytes::npos; open = text.find(marks[kEscape])) {
    const size_t close = text.find(marks[kEscape], open + 1);
    if (close == Bytes::npos) break;
    out += text.substr(0, open);
    const Bytes sequence = text.substr(open, close + 1 - open);
    if (!append_meaning(sequence.substr(1, sequence.size() - 2), marks, out)) out += sequence;
    text.remove_prefix(close + 1);
  }
  out += text;
}

void escape_text(Bytes text, const Marks& marks, std::string& out) {
  for (const char byte : text) append_escaped(byte, marks, out);
}

void escape_value(FieldValue value, const Marks& from, const Marks& to, Mark highest, std::string& out) {
  if (value.type != FieldValue::Type::hl7) return escape_text(value.bytes, to, out);
  for (const char byte : value.bytes) {
    const size_t mark = mark_of(byte, from);
    if (mark >= highest && mark < kMarkCount && to[mark] != kUndeclared) {
      out += to[mark];
    } else {
      append_escaped(byte, to, out);
    }
  }
}

}  // namespace culvert::hl7
