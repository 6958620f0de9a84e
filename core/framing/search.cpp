#include "core/framing/search.h"

#include <algorithm>
#include <bit>

namespace culvert {
namespace {

constexpr size_t kSearchStep = sizeof(ByteVector);

size_t find_with_memmem(Bytes text, Bytes needle, size_t from) {
  const void* const found = memmem(text.data() + from, text.size() - from, needle.data(), needle.size());
  return found != nullptr ? static_cast<size_t>(static_cast<const char*>(found) - text.data()) : Bytes::npos;
}

// Compares in full only the places where the first, middle and last bytes agree.
size_t find_by_three_bytes(Bytes text, Bytes needle, size_t from) {
  const size_t last = needle.size() - 1;
  const char first_byte = needle.front();
  const char middle_byte = needle[last / 2];
  const char last_byte = needle.back();
  const size_t places = text.size() - last;
  size_t compared = 0;
  for (size_t at = from; at < places; at += kSearchStep) {
    const size_t block = std::min(at, places - kSearchStep);
    const char* const bytes = text.data() + block;
    uint32_t leads = bits_of((load_vector(bytes) == first_byte) & (load_vector(bytes + last / 2) == middle_byte) &
                             (load_vector(bytes + last) == last_byte));
    if (leads == 0) [[likely]] {
      continue;
    }
    for (leads >>= at - block; leads != 0; leads &= leads - 1, compared += last) {
      const size_t place = at + static_cast<size_t>(std::countr_zero(leads));
      if (last == 1 || std::memcmp(text.data() + place, needle.data(), last) == 0) return place;
    }
    // Text that is full of false leads must still take linear time.
    if (compared > at - from + kKiB) return find_with_memmem(text, needle, at);
  }
  return Bytes::npos;
}

}  // namespace

size_t find_bytes(Bytes text, Bytes needle, size_t from) {
  // Nothing beats memchr() where the first byte is rare, as a delimiter's is.
  const size_t first = text.find(needle.front(), from);
  if (first == Bytes::npos || needle.size() == 1) return first;
  if (text.size() - first < needle.size()) return Bytes::npos;
  if (text[first + 1] == needle[1] && (needle.size() == 2 || text.substr(first, needle.size()) == needle)) return first;
  if (text.size() < needle.size() + kSearchStep) return text.find(needle, first + 1);
  return find_by_three_bytes(text, needle, first + 1);
}

}  // namespace culvert
