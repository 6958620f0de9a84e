#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "core/base/bytes.h"

namespace culvert {

// A regex that is a row of byte classes from the start of the text, such as ^(\S+) (\d+), where no class could take a
// byte that the next one needs. Most fields are such, and one pass finds them several times quicker than RE2 does.
class ByteRuns {
 public:
  // Nothing for any other pattern. `pattern` is valid in RE2.
  static std::optional<ByteRuns> of(Bytes pattern);

  // As Regex::find() from the start.
  bool match(Bytes text, std::span<Bytes> groups) const;

 private:
  struct Run {
    std::array<bool, 256> accepts{};
    size_t least = 1;
    size_t most = 1;
    size_t group = 0;  // that it is in, if any
    bool opens_group = false;
  };

  bool never_backtracks() const;

  std::vector<Run> runs_;
  bool reaches_end_ = false;
};

}  // namespace culvert
