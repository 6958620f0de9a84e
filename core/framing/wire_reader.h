#pragma once

#include <cstdint>

#include "core/base/bytes.h"

namespace culvert {

// Takes big-endian fields from the front of some bytes. Past the end it gives empty ones, and remembers.
class WireReader {
 public:
  explicit WireReader(Bytes bytes) : rest_(bytes) {}

  Bytes take(size_t count) {
    overran_ |= count > rest_.size();
    const Bytes taken = overran_ ? Bytes() : rest_.substr(0, count);
    rest_.remove_prefix(overran_ ? rest_.size() : count);
    return taken;
  }

  size_t number(size_t width) {
    size_t value = 0;
    for (const char byte : take(width)) value = value << 8 | static_cast<uint8_t>(byte);
    return value;
  }

  // The bytes that follow a length of this width.
  Bytes counted(size_t width) { return take(number(width)); }

  bool empty() const { return rest_.empty(); }
  bool overran() const { return overran_; }
  bool ended_exactly() const { return rest_.empty() && !overran_; }

 private:
  Bytes rest_;
  bool overran_ = false;
};

}  // namespace culvert
