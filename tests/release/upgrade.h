#pragma once

#include "tests/release/release.h"

namespace culvert::test {

// One upgrade shows that the new binary reads what 0.1.0 writes. A second, with everything still pending, shows that
// it can also hand that on.
enum class Upgrades : uint8_t { once = 1, twice };
inline const auto kOnceAndTwice = testing::Values(Upgrades::once, Upgrades::twice);
inline std::ostream& operator<<(std::ostream& out, Upgrades upgrades) {
  return out << (upgrades == Upgrades::once ? "once" : "twice");
}

inline void upgrade_fully(const Culvert& culvert, Upgrades upgrades) {
  for (int count = 0; count < static_cast<int>(upgrades); ++count) upgrade_fully(culvert);
  EXPECT_NE(culvert.status("/version"), "0.1.0");
}

// Sends `block` over and over until the path is full, and returns all that is then due: the last block's unsent
// part is left in `rest`.
inline std::string fill_path(Socket& socket, const std::string& block, std::string& rest) {
  const size_t size = socket.fill(block);
  rest = block.substr(size % block.size());
  std::string whole;
  while (whole.size() <= size) whole += block;
  return whole;
}

}  // namespace culvert::test
