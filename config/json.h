#pragma once

#include "config/section.h"

// The tree as JSON, for `source` and excerpts. Every scalar is a string, and each of its characters (U+0000 to U+00FF)
// stands for one byte, so that any path or value survives. U+0100 goes before one that has a meaning of its own for
// having no quotes. This is a stored format: later releases must read it.
namespace culvert::config {

std::string json_string(std::string_view bytes);

std::string source_of(const Value& value);
std::string source_of(const Fields& fields, std::initializer_list<std::string_view> keys);  // those that it has

}  // namespace culvert::config
