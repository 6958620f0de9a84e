#pragma once

#include <memory>
#include <span>
#include <string>

#include "core/base/bytes.h"

namespace re2 {
class RE2;
}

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
  // What every match starts with. Searching for it costs a fraction of a call to RE2, and often settles the matter.
  struct Literal {
    std::string text{};
    bool at_start = false;
    bool at_end = false;
    bool is_whole_pattern = false;
  };

  static Literal literal_of(Bytes pattern);
  size_t find_literal(Bytes text, size_t from) const;

  std::shared_ptr<const re2::RE2> compiled_;
  Literal literal_;
};

}  // namespace culvert
