#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "core/base/bytes.h"

namespace culvert {

// Sixteen bytes. The compiler turns operators on it into the processor's vector instructions.
using ByteVector = char __attribute__((vector_size(16)));

inline ByteVector load_vector(const char* bytes) {
  ByteVector vector;
  std::memcpy(&vector, bytes, sizeof vector);
  return vector;
}

// The result of comparing vectors, as one bit for each byte, the first byte lowest.
inline uint32_t bits_of(auto comparison) {
#ifdef __SSE2__
  return static_cast<uint32_t>(_mm_movemask_epi8(reinterpret_cast<__m128i>(comparison)));
#else
  uint32_t bits = 0;
  for (size_t index = 0; index < sizeof comparison; ++index) bits |= (comparison[index] & 1U) << index;
  return bits;
#endif
}

// As text.find_first_of(), for two bytes.
inline size_t find_either(Bytes text, char one, char other, size_t from = 0) {
  constexpr size_t kWidth = sizeof(ByteVector);
  constexpr size_t kBlock = 2 * kWidth;
  if (text.size() < kBlock) {
    while (from < text.size() && text[from] != one && text[from] != other) ++from;
    return from < text.size() ? from : Bytes::npos;
  }
  const auto hits = [&](size_t at) {
    const ByteVector low = load_vector(text.data() + at);
    const ByteVector high = load_vector(text.data() + at + kWidth);
    return bits_of((low == one) | (low == other)) | bits_of((high == one) | (high == other)) << kWidth;
  };
  const size_t last = text.size() - kBlock;
  for (; from < last; from += kBlock) {
    if (const uint32_t found = hits(from)) return from + std::countr_zero(found);
  }
  // The last block overlaps the one before it.
  const uint32_t found = from < text.size() ? hits(last) >> (from - last) : 0;
  return found == 0 ? Bytes::npos : from + std::countr_zero(found);
}

// As text.find(needle, from), for a needle that is not empty. On short text it is several times quicker than memmem(),
// which first builds a table.
size_t find_bytes(Bytes text, Bytes needle, size_t from = 0);

}  // namespace culvert
