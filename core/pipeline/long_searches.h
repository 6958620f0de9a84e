#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/pipeline/job.h"

namespace culvert {

// The searches that jobs do for one step on one message. A step that needs an unfinished one is left, and begins again
// once that is over. It then finds here all that it has asked for so far.
struct LongSearches {
  struct Range {
    size_t offset = 0;
    size_t size = 0;

    bool operator==(const Range&) const = default;
  };
  // The groups, within the text that was searched. Nothing if there is no match.
  using Match = std::optional<std::vector<std::optional<Range>>>;

  struct Question {
    std::shared_ptr<const void> pattern;
    Range text;  // within the message
    size_t from = 0;
    size_t groups = 0;

    bool operator==(const Question&) const = default;
  };
  struct Entry {
    Question question;
    std::unique_ptr<Job> job;  // until its match has been taken
    Match match{};
  };

  Job* awaited_job() const { return entries.empty() ? nullptr : entries.back().job.get(); }

  std::vector<Entry> entries;
  bool is_step_selected = false;  // its `when` has held, and it has been counted
};

}  // namespace culvert
