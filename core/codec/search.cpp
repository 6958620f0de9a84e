#include "core/codec/search.h"

#include <algorithm>
#include <bit>

namespace culvert {

size_t find_bytes(Bytes text, Bytes needle, size_t from) {
  constexpr size_t kStep = sizeof(ByteVector);
  // Past this many false leads the text is of a kind that memmem() does better on, and in linear time.
  constexpr size_t kMostFalseLeads = 32;
  const size_t last = needle.size() - 1;
  if (last == 0 || text.size() < last + kStep) return text.find(needle, from);

  // Only places where both the first and the last byte agree are compared in full.
  const char first_byte = needle.front();
  const char last_byte = needle.back();
  const size_t places = text.size() - last;
  size_t false_leads = 0;
  for (size_t at = from; at < places; at += kStep) {
    const size_t block = std::min(at, places - kStep);
    const char* const bytes = text.data() + block;
    uint32_t leads = bits_of((load_vector(bytes) == first_byte) & (load_vector(bytes + last) == last_byte));
    if (leads == 0) [[likely]] {
      continue;
    }
    for (leads >>= at - block; leads != 0; leads &= leads - 1, ++false_leads) {
      const size_t place = at + static_cast<size_t>(std::countr_zero(leads));
      if (last == 1 || std::memcmp(text.data() + place, needle.data(), last) == 0) return place;
    }
    if (false_leads > kMostFalseLeads) {
      const void* const found = memmem(text.data() + at, text.size() - at, needle.data(), needle.size());
      return found != nullptr ? static_cast<size_t>(static_cast<const char*>(found) - text.data()) : Bytes::npos;
    }
  }
  return Bytes::npos;
}

}  // namespace culvert
