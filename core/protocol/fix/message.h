#pragma once

#include <fmt/format.h>

#include <initializer_list>
#include <optional>

#include "core/base/bytes.h"
#include "core/protocol/fix/tags.h"

// A message is its whole frame. Each field is TAG=VALUE and an SOH, here shown as a bar:
//
//   8=FIX.4.4|9=5|35=0|10=163|
//                 <---> the body, which 9 counts; 10 is the sum of all before it, modulo 256
namespace culvert::fix {

inline constexpr char kSoh = '\x01';
inline constexpr size_t kLongestVersion = 16;
inline constexpr size_t kMostLengthDigits = 18;

// Whether tag 8 can have this value.
bool is_version(Bytes value);

uint8_t sum_of(Bytes bytes);

// A message whose 9 and 10 may be wrong or absent, as in one that a user wrote.
struct Parts {
  Bytes version;
  Bytes length;
  Bytes body;  // with its last SOH
  Bytes checksum;
};

std::optional<Parts> parts_of(Bytes message);

struct Entry {
  Tag tag = 0;
  Bytes value;
  Bytes wire;  // for a data field, from the start of its length field
};

// Takes the fields of a body in turn.
class BodyReader {
 public:
  explicit BodyReader(Bytes body) : rest_(body) {}

  // Nothing at the end, or at what is not a field of a body.
  std::optional<Entry> next();
  bool at_end() const { return rest_.empty(); }

 private:
  Bytes rest_;
  Entry last_;
};

// Appends a message with the version of `parts`, these pieces for a body, and the right 9 and 10.
template <class Out>
void seal(const Parts& parts, std::initializer_list<Bytes> body, Out& out) {
  uint8_t sum = 0;
  const auto append = [&](std::initializer_list<Bytes> pieces) {
    for (const Bytes piece : pieces) {
      sum += sum_of(piece);
      out.append(piece);
    }
  };
  size_t size = 0;
  for (const Bytes piece : body) size += piece.size();
  // Some venues want the length in a fixed width.
  const size_t width = parts.length.starts_with('0') ? std::min(parts.length.size(), kMostLengthDigits) : 1;
  fmt::memory_buffer text;
  fmt::format_to(fmt::appender(text), "8={1}{0}9={2:0{3}}{0}", kSoh, parts.version, size, width);
  append({Bytes(text.data(), text.size())});
  append(body);
  text.clear();
  fmt::format_to(fmt::appender(text), "10={:03}{}", sum, kSoh);
  out.append(Bytes(text.data(), text.size()));
}

}  // namespace culvert::fix
