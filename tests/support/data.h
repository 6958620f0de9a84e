#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace culvert::test {

inline constexpr size_t kKiB = 1024;
inline constexpr size_t kMiB = 1024 * kKiB;

// Bytes that depend only on their place in a stream, so that loss, repetition and reordering all show.
std::string pattern(size_t size, size_t offset = 0);
std::string big_endian(uint64_t value, size_t bytes);
// The message behind a big-endian length.
std::string prefixed(std::string_view message, size_t length_bytes = 2);

// "0 xxx\n1 xxx\n...", each line filled to at least `width` bytes.
std::string numbered_lines(size_t count, size_t width = 0);
std::vector<std::string> sorted_lines(std::string_view text);
std::vector<std::string> lines_of(std::string_view text);
size_t occurrences(std::string_view text, std::string_view part);
inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

}  // namespace culvert::test

// Shows both on failure.
#define EXPECT_CONTAINS(text, part) EXPECT_PRED2(::culvert::test::contains, text, part)
