#pragma once

#include <string>

#include "config/faults.h"

// What must be read from the text of a file, because the YAML parser's events do not show it.
namespace culvert::config {

// As UTF-8, with no byte order mark and with LF for every line end. Throws Reported if it is not text.
std::string clean_text(std::string_view bytes, Faults& faults);

bool is_utf8(std::string_view text);

struct QuotedScalar {
  bool closed = true;
  std::string_view high_escape{};  // the first of \x80 to \xff, which YAML takes for a character and users for a byte
};

// Looks at the scalar that `text` starts with.
QuotedScalar inspect_quotes(std::string_view text);

// Records a syntax error, with its likely cause if the text shows one, and throws Reported.
[[noreturn]] void fail_syntax(std::string_view text, Position at, std::string_view complaint, Faults& faults);

}  // namespace culvert::config
