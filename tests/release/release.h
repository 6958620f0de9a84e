#pragma once

#include "tests/support/harness.h"

namespace culvert::test {

inline constexpr const char* kReleasedSource = CULVERT_RELEASE_DIR "/source";
inline constexpr const char* kReleasedBinary = CULVERT_RELEASE_DIR "/build/culvert";

// A daemon that starts as 0.1.0. As after a package is unpacked, the new binary is then at its path, and gives the
// commands.
struct ReleasedCulvert : Culvert {
  explicit ReleasedCulvert(const std::string& config, const Fields& values = {}) {
    dir().link("culvert", kReleasedBinary);
    configure(config, values);
    start();
    EXPECT_EQ(status("/version"), "0.1.0");
    dir().link("culvert", culvert_binary());
  }
};

}  // namespace culvert::test
