#pragma once

#include <memory>
#include <span>
#include <string>

#include "core/base/bytes.h"
#include "core/pipeline/byte_runs.h"
#include "core/pipeline/literal_starts.h"

namespace re2 {
class RE2;
}

namespace culvert {

// An RE2 pattern over bytes. Immutable, and safe to share between threads. While a MessageBudget is in force, a search
// that may take long runs as a Job. It throws OverBudget if its step must wait for that, or if it overruns.
class Regex {
 public:
  static constexpr size_t kMostGroups = 10;         // that find() reports, the whole match included
  static constexpr size_t kAlwaysQuick = 8 * kKiB;  // no search of a text this short is a Job

  // Throws std::invalid_argument with the cause.
  explicit Regex(const std::string& pattern);

  size_t groups() const;
  bool found_in(Bytes text) const;
  // Finds the first match at or after `from`. groups[0] becomes the whole match, and the others its groups.
  bool find(Bytes text, size_t from, std::span<Bytes> groups) const;

  // Whether one search could take longer than a worker may be kept busy.
  bool may_take_long(Bytes text) const {
    return text.size() > longest_quick_text_ && !runs_ && first_candidate(text, 0) != Bytes::npos;
  }
  // A copy for a Job's thread. A long search holds locks inside RE2, so it must share none with a worker.
  Regex isolated() const;

 private:
  class Copies;
  class Search;

  bool search(Bytes text, size_t from, std::span<Bytes> groups) const;
  bool search_as_job(Bytes text, size_t from, std::span<Bytes> groups) const;
  bool search_urgently(Bytes text, size_t from, std::span<Bytes> groups) const;
  size_t first_candidate(Bytes text, size_t from) const;

  std::shared_ptr<Copies> compiled_;
  std::shared_ptr<const re2::RE2> isolated_;
  size_t longest_quick_text_ = 0;
  // Searching for these costs a fraction of a call to RE2, and often settles the matter.
  std::vector<LiteralStart> starts_;
  std::shared_ptr<const ByteRuns> runs_;  // if it is that simple, RE2 is not called at all
};

}  // namespace culvert
