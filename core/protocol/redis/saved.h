#pragma once

#include <fmt/format.h>

#include <charconv>
#include <stdexcept>

#include "core/protocol/redis/arguments.h"
#include "core/protocol/redis/resp.h"

// A session in the hand-over record: bulk strings, one after another, with numbers in decimal.
namespace culvert::redis {

class SavedWriter {
 public:
  void operator()(const std::string& text) { append_bulk(text, bytes); }
  void operator()(uint64_t number) { append_bulk(fmt::to_string(number), bytes); }

  std::string bytes;
};

// Throws std::invalid_argument.
class SavedReader {
 public:
  explicit SavedReader(Bytes saved) : rest_(saved) {}

  [[noreturn]] static void refuse() { throw std::invalid_argument("a Redis session cannot be read"); }

  void operator()(std::string& text) { text = next(); }
  void operator()(bool& flag) { flag = number() != 0; }
  void operator()(uint64_t& value) { value = number(); }

  uint64_t number() {
    const Bytes digits = next();
    uint64_t value = 0;
    if (std::from_chars(digits.begin(), digits.end(), value).ec != std::errc()) refuse();
    return value;
  }

 private:
  Bytes next() {
    const Header header = read_argument_header(rest_);
    if (header.found != Found::frame || header.size + header.bytes > rest_.size()) refuse();
    const Bytes text = rest_.substr(header.size, header.bytes - 2);
    rest_.remove_prefix(header.size + header.bytes);
    return text;
  }

  Bytes rest_;
};

}  // namespace culvert::redis
