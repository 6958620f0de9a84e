#include "tests/support/data.h"

#include <algorithm>
#include <random>

namespace culvert::test {

std::string pattern(size_t size, size_t offset) {
  static const std::string cycle = [] {
    std::string bytes(100003, '\0');  // a prime, so that no buffer's size is a multiple
    std::minstd_rand random(1);
    for (char& byte : bytes) byte = static_cast<char>(random() >> 8);
    return bytes;
  }();
  std::string bytes;
  bytes.reserve(size);
  while (bytes.size() < size) bytes.append(cycle, (offset + bytes.size()) % cycle.size(), size - bytes.size());
  return bytes;
}

std::string big_endian(uint64_t value, size_t bytes) {
  std::string field;
  while (bytes-- > 0) field += static_cast<char>(value >> (8 * bytes));
  return field;
}

std::string prefixed(std::string_view message, size_t length_bytes) {
  return big_endian(message.size(), length_bytes).append(message);
}

std::string numbered_lines(size_t count, size_t width) {
  std::string text;
  for (size_t number = 0; number < count; ++number) {
    std::string line = std::to_string(number) + " ";
    line.resize(std::max(line.size() + 1, width), 'x');
    line.back() = '\n';
    text += line;
  }
  return text;
}

std::vector<std::string> sorted_lines(std::string_view text) {
  std::vector<std::string> lines = lines_of(text);
  std::ranges::sort(lines);
  return lines;
}

std::vector<std::string> lines_of(std::string_view text) {
  std::vector<std::string> lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size());
    lines.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

size_t occurrences(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != text.npos; at = text.find(part, at + part.size())) ++count;
  return count;
}

}  // namespace culvert::test
