#pragma once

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

// As text.find(needle, from), for a needle that is not empty. On short text it is several times quicker than memmem(),
// which first builds a table.
size_t find_bytes(Bytes text, Bytes needle, size_t from = 0);

}  // namespace culvert
