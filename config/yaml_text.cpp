#include "config/yaml_text.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <boost/locale/encoding_utf.hpp>
#include <utility>

#include "core/base/text.h"

namespace culvert::config {
namespace {

struct SyntaxHint {
  const char* pattern;
  const char* advice;
  const char* complaint = "";  // a part of the parser's own words
};

// Tried on the line of the error.
constexpr std::array kSyntaxHints{
    SyntaxHint{R"re((?:^|[\s\[,])\[[0-9a-fA-F.]*:[0-9a-fA-F:.]*\]:)re",
               "an IPv6 address needs quotes, as in \"[::1]:9000\""},
    SyntaxHint{R"re(^(?:[^"']|"[^"]*"|'[^']*')*\$\{)re",
               "inside {...} or [...] a variable needs quotes, as in \"${PORT}\"", "flow"},
    SyntaxHint{R"re([\s\[,]\*[.\s,\]}])re", "a value that starts with * needs quotes, as in \"*.example.com\""},
    SyntaxHint{R"re("[^"]*\\[^0abtnvfre"/\\NLP_xuU ])re", "write a regex or a path with \\ in 'single quotes'"},
    SyntaxHint{R"re(\xe2\x80[\x98\x99\x9c\x9d])re", "replace typographic quotes with plain ones"},
    SyntaxHint{R"re(:\s+\[[^\[\]]*\][^\s,\]}])re", "a value that starts with [ needs quotes"},
    SyntaxHint{"^```", "remove this Markdown fence"},
    SyntaxHint{R"re(^[\s-]*\w+:\s+[\w.-]*:\s*$)re", "a value cannot end in a colon; is its port missing?"},
    SyntaxHint{R"re(^[\s-]*\w+:\s+([^\s"'{\[].*:(?:\s|$)|[@`%]))re", "this value needs quotes"},
    SyntaxHint{"", "a quote is not closed", "in scalar"},
    SyntaxHint{
        "", "look for a missing bracket, comma or quote, here or above; a value that holds any of {}[], needs quotes",
        "flow"},
    SyntaxHint{"", "a value that starts with * or & needs quotes", "anchor"},
};

std::string from_utf16(std::string_view bytes, bool big_endian) {
  std::u16string units;
  for (size_t i = 0; i + 1 < bytes.size(); i += 2) {
    const auto high = static_cast<uint8_t>(bytes[big_endian ? i : i + 1]);
    const auto low = static_cast<uint8_t>(bytes[big_endian ? i + 1 : i]);
    units += static_cast<char16_t>(high << 8 | low);
  }
  return boost::locale::conv::utf_to_utf<char>(units);
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  return line;
}

// The column of a tab that indents something, or 0.
uint32_t indenting_tab(std::string_view line) {
  const size_t tab = line.find('\t');
  return tab < line.find_first_not_of(" \t") ? tab + 1 : 0;
}

// YAML allows tabs on a blank line and before a comment, but yaml-cpp does not always.
void untab_empty_lines(std::string& text) {
  for (std::string_view rest = text; !rest.empty();) {
    const auto start = text.end() - std::ssize(rest);
    const std::string_view line = take_line(rest);
    const size_t indent = std::min(line.size(), line.find_first_not_of(" \t"));
    if (indent == line.size() || line[indent] == '#') std::fill_n(start, indent, ' ');
  }
}

std::string_view advice_for(std::string_view line, std::string_view complaint) {
  for (const SyntaxHint& hint : kSyntaxHints) {
    if (complaint.find(hint.complaint) == std::string_view::npos) continue;
    if (RE2::PartialMatch({line.data(), line.size()}, RE2(hint.pattern, RE2::Latin1))) return hint.advice;
  }
  return "look at the indentation, and for a missing colon or quote, here or above";
}

}  // namespace

std::string clean_text(std::string_view bytes, Faults& faults) {
  std::string converted;
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    converted = from_utf16(bytes, bytes.front() == '\xfe');
    bytes = converted;
  }
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);

  std::string text;
  text.reserve(bytes.size());
  Position at{1, 1};
  char previous = 0;
  for (const char byte : bytes) {
    if (std::exchange(previous, byte) == '\r' && byte == '\n') continue;
    const bool line_end = byte == '\r' || byte == '\n';
    if (static_cast<uint8_t>(byte) < ' ' && !line_end && byte != '\t') {
      faults.fail(at, fmt::format(R"(YAML cannot hold this control character; in a value, write "\x{:02x}")",
                                  static_cast<int>(byte)));
    }
    text += line_end ? '\n' : byte;
    at = line_end ? Position{at.line + 1, 1} : Position{at.line, at.column + 1};
  }
  untab_empty_lines(text);
  return text;
}

bool is_utf8(std::string_view text) {
  namespace utf = boost::locale::utf;
  for (const auto* next = text.begin(); next != text.end();) {
    if (!utf::is_valid_codepoint(utf::utf_traits<char>::decode(next, text.end()))) return false;
  }
  return true;
}

QuotedScalar inspect_quotes(std::string_view text) {
  // An anchor may stand before it.
  if (text.starts_with('&')) {
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t\n", text.find_first_of(" \t\n"))));
  }
  if (!text.starts_with('"') && !text.starts_with('\'')) return {};
  const char mark = text.front();
  QuotedScalar scalar;
  for (size_t i = 1; i < text.size(); ++i) {
    const std::string_view ahead = text.substr(i, 4);
    if (mark == '"' && ahead.starts_with("\\x") && ahead.size() == 4 && ahead[2] >= '8' && scalar.high_escape.empty()) {
      scalar.high_escape = ahead;
    }
    if (ahead.starts_with(mark == '"' ? "\\" : "''")) {
      ++i;
    } else if (ahead.front() == mark) {
      return scalar;
    }
  }
  return {.closed = false};
}

void fail_syntax(std::string_view text, Position at, std::string_view complaint, Faults& faults) {
  std::string_view line;
  for (uint32_t number = 1; number <= at.line && !text.empty(); ++number) {
    line = take_line(text);
    if (const uint32_t column = indenting_tab(line)) {
      faults.fail({number, column}, "a tab indents this line; YAML allows only spaces");
    }
    if (const size_t index = line.find("\u00a0"); index < line.find_first_of("#'\"")) {
      faults.fail({number, static_cast<uint32_t>(index + 1)}, "this is a no-break space; replace it with a plain one");
    }
  }
  faults.fail(at, fmt::format("not valid YAML ({}); {}", printable(complaint), advice_for(line, complaint)));
}

}  // namespace culvert::config
