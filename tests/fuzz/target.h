#pragma once

#include <cassert>
#include <cstdint>

#include "core/base/bytes.h"

#ifdef NDEBUG
#error "the targets state their properties with assert()"
#endif

namespace culvert::fuzz {

// Each target defines this, and is the only file of its program that includes this header.
void test_one(Bytes input);

}  // namespace culvert::fuzz

// NOLINTNEXTLINE(misc-definitions-in-headers, readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  culvert::fuzz::test_one({reinterpret_cast<const char*>(data), size});
  return 0;
}
