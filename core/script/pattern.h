#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "core/base/bytes.h"
#include "core/script/budget.h"

namespace culvert::script {

// A Lua pattern, compiled. Lua's own matcher cannot be interrupted, and reads the pattern anew for every byte.
class Pattern {
 public:
  static constexpr size_t kLongest = 16 * kKiB;
  static constexpr size_t kMostCaptures = 32;

  struct Capture {
    Bytes bytes() const { return {start, static_cast<size_t>(end - start)}; }

    const char* start;
    const char* end;  // null for a position capture
  };

  struct Match {
    Capture whole;
    std::array<Capture, kMostCaptures> captures;
  };

  struct Search {
    Bytes subject;
    size_t from = 0;
    bool allows_empty_at_start = true;
    const std::atomic<Overrun>& overrun;  // it finds nothing once this is set
  };

  // In gmatch, ^ is no anchor. Throws std::invalid_argument for a malformed pattern.
  Pattern(Bytes text, bool may_anchor);

  // The first match that starts at `from` or later.
  bool find(const Search& search, Match& match) const;

  size_t captures() const { return captures_; }
  bool is_anchored() const { return is_anchored_; }

 private:
  using ByteSet = std::array<bool, 256>;

  struct Item {
    enum class Kind : uint8_t { one, greedy, lazy, open, close, position, balance, frontier, same, end, accept };

    bool has(char byte) const { return set[static_cast<uint8_t>(byte)]; }
    bool is_capture() const { return kind == Kind::open || kind == Kind::close || kind == Kind::position; }
    bool needs_byte() const { return kind == Kind::one || (kind == Kind::greedy && least > 0); }

    Kind kind;
    uint8_t capture = 0;
    uint8_t least = 0;           // of a greedy one
    bool is_optional = false;    // a greedy one that takes one byte at most
    bool is_possessive = false;  // a greedy one after which nothing could match a byte that it gave back
    std::array<char, 2> pair{};  // that is balanced
    ByteSet set{};
  };

  class Parser;
  class Matcher;

  void optimise();

  std::vector<Item> items_;
  size_t captures_ = 0;
  size_t first_ = 0;  // the first item that is no capture
  bool is_anchored_ = false;
  bool skips_runs_ = false;  // a failure at the start of a run of the first item's bytes holds for the rest of it
};

}  // namespace culvert::script
