#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace load {

// The most that one system call reads or writes.
constexpr size_t kChunk = size_t{256} * 1024;

// One direction of a tape, repeated without end. A place is an offset in that endless stream.
struct Track {
  std::string bytes;         // may go on into the next pass, so that no write is cut short at the end of one
  std::vector<size_t> ends;  // of each exchange in one pass

  size_t start_of(size_t exchange) const {
    const size_t index = exchange % ends.size();
    return exchange / ends.size() * ends.back() + (index ? ends[index - 1] : 0);
  }
  size_t exchanges_before(size_t place) const {
    return place / ends.back() * ends.size() + (std::ranges::upper_bound(ends, place % ends.back()) - ends.begin());
  }
  std::string_view at(size_t place, size_t most) const {
    return std::string_view(bytes).substr(place % ends.back(), most);
  }
};

// What clients send, and what must come back.
struct Tape {
  Track requests, replies;

  // `letters:SIZE` is messages of a 2-byte length and random letters, and `noise:SIZE` is messages of random bytes;
  // both must come back unchanged. Any other name is that of a file of exchanges, each of which is two native 32-bit
  // sizes, the bytes to send and the bytes to expect.
  static Tape open(const std::string& name);
};

}  // namespace load
