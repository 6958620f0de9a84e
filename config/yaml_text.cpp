#include "config/yaml_text.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <boost/locale/utf.hpp>

#include "core/base/text.h"

namespace culvert::config {
namespace {

struct SyntaxHint {
  const char* pattern;  // its group, if it has one, gives the position
  const char* advice;
  const char* complaint = "";  // a part of the parser's own words
  bool also_above = false;     // for a mistake that the parser notices only on a later line
};

constexpr const char* kStrayCarriageReturn =
    "this carriage return is not part of a CRLF; save the file with LF or CRLF line ends";

// Tried in order on the line that the parser refused.
constexpr std::array kSyntaxHints{
    SyntaxHint{R"re(^ *(\t))re", "a tab indents this line; YAML allows only spaces"},
    SyntaxHint{R"re((?m)^[^#'"\n]*?(\xc2\xa0|:\xa0))re", "replace this no-break space with a plain one", "", true},
    SyntaxHint{R"re(^[^\\]*$)re", "remove the control character NUL from this line", "unknown escape"},
    SyntaxHint{R"re((\r).)re", kStrayCarriageReturn},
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
    SyntaxHint{R"re(^[\s-]*\w+:\s+(?:[^\s"'{\[].*:(?:\s|$)|[@`%]))re", "this value needs quotes"},
    SyntaxHint{"", "a quote is not closed", "in scalar"},
    SyntaxHint{
        "", "look for a missing bracket, comma or quote, here or above; a value that holds any of {}[], needs quotes",
        "flow"},
    SyntaxHint{"", "a value that starts with * or & needs quotes", "anchor"},
    SyntaxHint{"", "look at the indentation, and for a missing colon or quote, here or above"},
};

// An anchor may stand before a scalar.
const LazyRE2 kUnclosed{R"re((?s)(?:&\S+\s+)?(?:"(?:[^"\\]|\\.)*|'(?:[^']|'')*))re", RE2::Latin1};
const LazyRE2 kHighEscape{R"re((?s)^(?:&\S+\s+)?"(?:[^"\\]|\\.)*?\\x([89a-fA-F].))re", RE2::Latin1};

re2::StringPiece piece(std::string_view text) { return {text.data(), text.size()}; }

bool is_utf8(std::string_view text) {
  namespace utf = boost::locale::utf;
  for (const auto* next = text.begin(); next != text.end();) {
    if (!utf::is_valid_codepoint(utf::utf_traits<char>::decode(next, text.end()))) return false;
  }
  return true;
}

Position position_after(std::string_view text) {
  return {static_cast<uint32_t>(std::ranges::count(text, '\n') + 1),
          static_cast<uint32_t>(text.size() - text.rfind('\n'))};
}

}  // namespace

std::string searchable(std::string bytes) {
  RE2::GlobalReplace(&bytes, RE2(R"(^(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)|\x00)", RE2::Latin1), "");
  return bytes;
}

std::string mistake_in_scalar(std::string_view value, bool is_plain, std::string_view source) {
  if (std::string digits; !is_plain && RE2::PartialMatch(piece(source), *kHighEscape, &digits)) {
    return fmt::format(R"(in YAML "\x{0}" is a character of two bytes; for one byte write {{hex: {0}}}, or in a )"
                       R"(regex '\x{0}' in single quotes; for the character, "\u00{0}")",
                       digits);
  }
  if (is_plain && (value.starts_with("\u2018") || value.starts_with("\u201c"))) {
    return "YAML takes typographic quotes for part of the value; replace them with plain ones";
  }
  if (is_plain && std::ranges::any_of(value, [](uint8_t byte) { return byte < ' ' && byte != '\t' && byte != '\n'; })) {
    return quote(value) + " holds a control character; remove it, or write it as an escape in double quotes";
  }
  return is_utf8(value) ? "" : "this is not UTF-8; save the file as UTF-8, and write other bytes as {hex: ...}";
}

bool is_unclosed(std::string_view source) { return RE2::FullMatch(piece(source), *kUnclosed); }

void refuse_stray_carriage_return(std::string_view bytes, uint32_t file, Faults& faults) {
  static const RE2 kStray(R"((\r)[^\n])", RE2::Latin1);
  re2::StringPiece found;
  if (bytes.find('\0') != std::string_view::npos || !RE2::PartialMatch(piece(bytes), kStray, &found)) return;
  const Position at = position_after(searchable({bytes.data(), found.data()}));
  faults.fail({at.line, at.column, file}, kStrayCarriageReturn);
}

void fail_syntax(std::string_view text, Position at, std::string_view complaint, Faults& faults) {
  size_t start = 0;
  for (uint32_t line = 1; line < at.line; ++line) start = std::min(text.find('\n', start), text.size() - 1) + 1;
  const std::string_view to_line_end = text.substr(0, text.find('\n', start));

  std::array<re2::StringPiece, 2> match;
  const auto* hint = std::ranges::find_if(kSyntaxHints, [&](const SyntaxHint& each) {
    const re2::StringPiece lines = piece(to_line_end.substr(each.also_above ? 0 : start));
    return complaint.find(each.complaint) != std::string_view::npos &&
           RE2(each.pattern, RE2::Latin1).Match(lines, 0, lines.size(), RE2::UNANCHORED, match.data(), match.size());
  });
  if (!match[1].empty()) {
    const Position found = position_after({text.data(), match[1].data()});
    at = {found.line, found.column, at.file};
  }
  faults.fail(at, fmt::format("not valid YAML ({}); {}", printable(complaint), hint->advice));
}

}  // namespace culvert::config
