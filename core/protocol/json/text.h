#pragma once

#include <string>

#include "core/protocol/field.h"

// JSON's strings and numbers, by RFC 8259.
namespace culvert {

bool is_json_number(Bytes text);
bool json_escapes_are_valid(Bytes text);

// Appends what the inside of a string stands for. Its escapes must be valid. Half a surrogate pair becomes U+FFFD.
void append_json_unescaped(Bytes inside, std::string& out);

// Appends the text as a string. A byte that is not part of UTF-8 becomes U+FFFD.
void append_json_string(Bytes text, std::string& out);

// Appends a number or JSON as it is, but on one line, and anything else as a string.
void append_json_value(FieldValue value, std::string& out);

// Protocol::escape.
void escape_for_json(Bytes message, FieldValue value, std::string& out);

}  // namespace culvert
