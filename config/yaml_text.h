#pragma once

#include <string>

#include "config/faults.h"

// The mistakes that people make in YAML, in their words rather than the parser's.
namespace culvert::config {

// What the functions below search: the file's bytes less the byte order mark and NULs, so that their patterns find
// ASCII in UTF-16 too. It is never parsed.
std::string searchable(std::string bytes);

// Why a scalar that yaml-cpp accepted cannot be what its author meant, or nothing. `source` starts where it does.
std::string mistake_in_scalar(std::string_view value, bool is_plain, std::string_view source);

// Whether `source` starts with a quote that is open to the end of the file, which yaml-cpp accepts.
bool is_unclosed(std::string_view source);

// Fails at a CR that is not part of a CRLF. yaml-cpp 0.8 ends a line there and 0.7 does not, so the same file would
// mean two things. UTF-16 has the byte in other characters, and is left alone.
void refuse_stray_carriage_return(std::string_view bytes, uint32_t file, Faults& faults);

// Records a syntax error, with its likely cause, and throws Reported.
[[noreturn]] void fail_syntax(std::string_view text, Position at, std::string_view complaint, Faults& faults);

}  // namespace culvert::config
