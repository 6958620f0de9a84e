#pragma once

#include <memory>
#include <span>
#include <string>

#include "core/base/bytes.h"
#include "core/pipeline/byte_runs.h"
#include "core/pipeline/literal_starts.h"

namespace culvert {

// An RE2 pattern over bytes. Immutable, and safe to share between threads.
class Regex {
 public:
  static constexpr size_t kMostGroups = 10;  // that find() reports, the whole match included

  // Throws std::invalid_argument with the cause.
  explicit Regex(const std::string& pattern);

  size_t groups() const;
  bool found_in(Bytes text) const;
  // Finds the first match at or after `from`. groups[0] becomes the whole match, and the others its groups.
  bool find(Bytes text, size_t from, std::span<Bytes> groups) const;

 private:
  class Copies;

  size_t first_candidate(Bytes text, size_t from) const;

  std::shared_ptr<Copies> compiled_;
  // Searching for these costs a fraction of a call to RE2, and often settles the matter.
  std::vector<LiteralStart> starts_;
  std::shared_ptr<const ByteRuns> runs_;  // if it is that simple, RE2 is not called at all
};

}  // namespace culvert
