#include "core/protocol/json/text.h"

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <charconv>
#include <iterator>

namespace culvert {
namespace {

using JsonUtf8 = boost::locale::utf::utf_traits<char>;

constexpr Bytes kJsonEscapeLetters = "\"\\bfnrt/";
constexpr Bytes kJsonEscapedBytes = "\"\\\b\f\n\r\t/";
constexpr size_t kJsonUnitSize = 6;

// The UTF-16 unit of the \uXXXX at the start of the text, if there is one.
std::optional<uint32_t> json_unit(Bytes text) {
  if (text.size() < kJsonUnitSize || !text.starts_with("\\u")) return std::nullopt;
  uint32_t unit = 0;
  const char* const end = text.data() + kJsonUnitSize;
  return std::from_chars(text.data() + 2, end, unit, 16).ptr == end ? std::optional(unit) : std::nullopt;
}

uint32_t take_json_code_point(Bytes& text) {
  const uint32_t first = json_unit(text).value_or(0);
  text.remove_prefix(kJsonUnitSize);
  if (first < 0xd800 || first > 0xdfff) return first;
  const uint32_t second = json_unit(text).value_or(0);
  if (first > 0xdbff || second < 0xdc00 || second > 0xdfff) return 0xfffd;
  text.remove_prefix(kJsonUnitSize);
  return 0x10000 + ((first - 0xd800) << 10) + (second - 0xdc00);
}

void append_json_escaped(Bytes text, std::string& out) {
  const auto is_plain = [](uint8_t byte) { return byte >= ' ' && byte < 0x80 && byte != '"' && byte != '\\'; };
  for (const char* at = text.begin(); at != text.end();) {
    const char* const special = std::find_if_not(at, text.end(), is_plain);
    out.append(at, static_cast<size_t>(special - at));
    if (special == text.end()) return;
    at = special;
    const uint32_t point = JsonUtf8::decode(at, text.end());
    if (!boost::locale::utf::is_valid_codepoint(point)) {
      out += "\xef\xbf\xbd";
      at = special + 1;
    } else if (point >= 0x80) {
      out.append(special, static_cast<size_t>(at - special));
    } else if (const size_t known = kJsonEscapedBytes.find(*special); known != Bytes::npos) {
      out += {'\\', kJsonEscapeLetters[known]};
    } else {
      out += {'\\', 'u', '0', '0', "01"[point >> 4], "0123456789abcdef"[point & 15]};
    }
  }
}

}  // namespace

bool is_json_number(Bytes text) {
  const char* at = text.begin();
  const auto take = [&](char one, char other) {
    const bool is_there = at != text.end() && (*at == one || *at == other);
    if (is_there) ++at;
    return is_there;
  };
  const auto take_digits = [&] {
    const char* const start = at;
    while (at != text.end() && *at >= '0' && *at <= '9') ++at;
    return at != start;
  };
  take('-', '-');
  if (!take('0', '0') && !take_digits()) return false;
  if (take('.', '.') && !take_digits()) return false;
  if (take('e', 'E')) {
    take('+', '-');
    if (!take_digits()) return false;
  }
  return at == text.end();
}

bool json_escapes_are_valid(Bytes text) {
  for (size_t at = text.find('\\'); at != Bytes::npos; at = text.find('\\', at + 2)) {
    if (at + 1 == text.size()) return false;
    if (kJsonEscapeLetters.find(text[at + 1]) == Bytes::npos && !json_unit(text.substr(at))) return false;
  }
  return true;
}

void append_json_unescaped(Bytes inside, std::string& out) {
  for (size_t at = inside.find('\\'); at != Bytes::npos; at = inside.find('\\')) {
    out += inside.substr(0, at);
    inside.remove_prefix(at);
    if (inside[1] == 'u') {
      JsonUtf8::encode(take_json_code_point(inside), std::back_inserter(out));
    } else {
      out += kJsonEscapedBytes[kJsonEscapeLetters.find(inside[1])];
      inside.remove_prefix(2);
    }
  }
  out += inside;
}

void append_json_string(Bytes text, std::string& out) {
  out += '"';
  append_json_escaped(text, out);
  out += '"';
}

void append_json_value(FieldValue value, std::string& out) {
  using enum FieldValue::Type;
  if (value.type != json && (value.type != number || !is_json_number(value.bytes))) {
    return append_json_string(value.bytes, out);
  }
  // In JSON, a raw line break can only be space between tokens.
  for (const char byte : value.bytes) out += byte == '\n' || byte == '\r' ? ' ' : byte;
}

void escape_for_json(Bytes /*message*/, FieldValue value, std::string& out) {
  bool in_string = false;
  bool in_escape = false;
  for (const char byte : out) {
    if (byte == '"' && !in_escape) in_string = !in_string;
    in_escape = in_string && !in_escape && byte == '\\';
  }
  // A backslash just before the value would undo the escape of its first byte.
  if (in_escape) out += '\\';
  if (in_string) {
    append_json_escaped(value.bytes, out);
  } else {
    append_json_value(value ? value : FieldValue{"null", FieldValue::Type::json}, out);
  }
}

}  // namespace culvert
