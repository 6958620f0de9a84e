#include "core/script/pattern.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <functional>
#include <stdexcept>

namespace culvert::script {
namespace {

// The test for the class %a, %d and so on, in the C locale. Null if the letter names no class.
auto class_test(uint8_t letter) -> int (*)(int) {
  constexpr Bytes kLetters = "acdglpsuwxz";
  constexpr std::array<int (*)(int), kLetters.size()> kTests{
      isalpha, iscntrl, isdigit, isgraph, islower, ispunct, isspace, isupper, isalnum, isxdigit, [](int one) {
        return one == 0 ? 1 : 0;
      }};
  const size_t index = kLetters.find(static_cast<char>(std::tolower(letter)));
  return index == Bytes::npos ? nullptr : kTests[index];
}

[[noreturn]] void malformed(std::string_view cause) {
  throw std::invalid_argument(fmt::format("malformed pattern ({})", cause));
}

}  // namespace

class Pattern::Parser {
 public:
  Parser(Bytes text, Pattern& pattern) : rest_(text), pattern_(pattern) {}

  void parse() {
    while (!rest_.empty()) pattern_.items_.push_back(next_item());
    if (!open_.empty()) malformed("unfinished capture");
    pattern_.items_.push_back({Kind::accept});
  }

 private:
  using Kind = Item::Kind;

  bool skip(Bytes start) {
    const bool is_there = rest_.starts_with(start);
    if (is_there) rest_.remove_prefix(start.size());
    return is_there;
  }

  char take(std::string_view otherwise) {
    if (rest_.empty()) malformed(otherwise);
    const char byte = rest_.front();
    rest_.remove_prefix(1);
    return byte;
  }

  Item next_item() {
    if (skip("()")) return {Kind::position, new_capture()};
    if (skip("(")) return {Kind::open, open_.emplace_back(new_capture())};
    if (skip(")")) return close_capture();
    if (rest_ == "$" && skip("$")) return {Kind::end};
    if (skip("%b")) {
      return {.kind = Kind::balance, .pair = {take("missing arguments to '%b'"), take("missing arguments to '%b'")}};
    }
    if (skip("%f")) {
      if (!skip("[")) malformed("missing '[' after '%f'");
      return {.kind = Kind::frontier, .set = bracketed()};
    }
    if (rest_.size() > 1 && rest_[0] == '%' && rest_[1] >= '0' && rest_[1] <= '9') return back_reference();
    Item item{.kind = Kind::greedy, .set = single()};
    if (skip("+")) {
      item.least = 1;
    } else if (skip("?")) {
      item.is_optional = true;
    } else if (!skip("*")) {
      item.kind = skip("-") ? Kind::lazy : Kind::one;
    }
    return item;
  }

  uint8_t new_capture() {
    if (pattern_.captures_ == kMostCaptures) malformed("too many captures");
    return static_cast<uint8_t>(pattern_.captures_++);
  }

  Item close_capture() {
    if (open_.empty()) malformed("')' closes no capture");
    const Item item{Kind::close, open_.back()};
    open_.pop_back();
    return item;
  }

  Item back_reference() {
    const auto capture = static_cast<uint8_t>(rest_[1] - '1');
    if (capture >= pattern_.captures_ || std::ranges::count(open_, capture) > 0) {
      malformed(fmt::format("invalid capture index {}", rest_.substr(0, 2)));
    }
    rest_.remove_prefix(2);
    return {Kind::same, capture};
  }

  static void add_escape(uint8_t letter, ByteSet& set) {
    const auto test = class_test(letter);
    if (!test) {
      set[letter] = true;
      return;
    }
    const bool is_negated = std::isupper(letter) != 0;
    for (int byte = 0; byte < std::ssize(set); ++byte) set[byte] |= (test(byte) != 0) != is_negated;
  }

  ByteSet single() {
    if (skip("[")) return bracketed();
    ByteSet set{};
    if (skip(".")) {
      set.fill(true);
    } else if (skip("%")) {
      add_escape(take("ends with '%'"), set);
    } else {
      set[static_cast<uint8_t>(take({}))] = true;
    }
    return set;
  }

  // Its end is found first, since a ] right after the [ stands for itself, and a - before the end makes no range.
  ByteSet bracketed() {
    const bool is_negated = skip("^");
    const Bytes start = rest_;
    do {
      if (take("missing ']'") == '%') take("missing ']'");
    } while (!skip("]"));
    const size_t size = start.size() - rest_.size() - 1;

    ByteSet set{};
    for (size_t at = 0; at < size; ++at) {
      if (start[at] == '%') {
        add_escape(start[++at], set);
        continue;
      }
      const int low = static_cast<uint8_t>(start[at]);
      if (at + 2 < size && start[at + 1] == '-') at += 2;
      for (int byte = low; byte <= static_cast<uint8_t>(start[at]); ++byte) set[byte] = true;
    }
    for (bool& member : set) member ^= is_negated;
    return set;
  }

  Bytes rest_;
  Pattern& pattern_;
  std::vector<uint8_t> open_;
};

// It backtracks by recursion, at most one level for each item. A capture needs no undoing: a later try overwrites it.
class Pattern::Matcher {
 public:
  Matcher(const Search& search, Match& match)
      : begin_(search.subject.begin()), end_(search.subject.end()), overrun_(search.overrun), match_(match) {}

  bool is_stopped() const { return overrun_.load(std::memory_order_relaxed) != Overrun::none; }

  const char* run_of(const Item& item, const char* at, bool is_in) const {
    while (at != end_ && item.has(*at) == is_in) ++at;
    return at;
  }

  // Returns the end of the match, or null.
  const char* match(const Item* item, const char* at) {
    for (; at; ++item) {
      switch (item->kind) {
        case Kind::one:
          at = takes(*item, at) ? at + 1 : nullptr;
          break;
        case Kind::greedy: {
          const char* const shortest = at + item->least;
          at = item->is_optional ? at + (takes(*item, at) ? 1 : 0) : run_of(*item, at, true);
          if (at < shortest) return nullptr;
          if (!item->is_possessive) return give_back(item, at, shortest);
          break;
        }
        case Kind::lazy:
          return take_more(item, at);
        case Kind::open:
        case Kind::position:
          match_.captures[item->capture] = {at, nullptr};
          break;
        case Kind::close:
          match_.captures[item->capture].end = at;
          break;
        case Kind::balance:
          at = balanced(item->pair, at);
          break;
        case Kind::frontier:
          if (item->has(at == begin_ ? '\0' : at[-1]) || !item->has(at == end_ ? '\0' : *at)) return nullptr;
          break;
        case Kind::same:
          at = repeated(match_.captures[item->capture], at);
          break;
        case Kind::end:
          return at == end_ ? at : nullptr;
        case Kind::accept:
          return at;
      }
    }
    return nullptr;
  }

 private:
  using Kind = Item::Kind;

  bool takes(const Item& item, const char* at) const { return at != end_ && item.has(*at); }

  const char* give_back(const Item* item, const char* at, const char* shortest) {
    for (; !is_stopped(); --at) {
      if (const char* const end = match(item + 1, at); end || at == shortest) return end;
    }
    return nullptr;
  }

  const char* take_more(const Item* item, const char* at) {
    for (; !is_stopped(); ++at) {
      if (const char* const end = match(item + 1, at); end || !takes(*item, at)) return end;
    }
    return nullptr;
  }

  const char* balanced(std::array<char, 2> pair, const char* at) const {
    if (at == end_ || *at != pair[0]) return nullptr;
    for (size_t depth = 1; ++at != end_;) {
      if (*at != pair[1]) {
        depth += *at == pair[0] ? 1 : 0;
      } else if (--depth == 0) {
        return at + 1;
      }
    }
    return nullptr;
  }

  const char* repeated(const Capture& capture, const char* at) const {
    return capture.end && Bytes(at, end_).starts_with(capture.bytes()) ? at + capture.bytes().size() : nullptr;
  }

  const char* begin_;
  const char* end_;
  const std::atomic<Overrun>& overrun_;
  Match& match_;
};

Pattern::Pattern(Bytes text, bool may_anchor) : is_anchored_(may_anchor && text.starts_with('^')) {
  if (text.size() > kLongest) throw std::invalid_argument(fmt::format("a pattern has at most {} bytes", kLongest));
  Parser(text.substr(is_anchored_ ? 1 : 0), *this).parse();
  optimise();
}

// Together these make a usual pattern, such as (%w+)=, take time in proportion to its subject.
void Pattern::optimise() {
  const auto past_captures = [this](auto from) {
    return std::find_if_not(from, items_.end(), std::mem_fn(&Item::is_capture));
  };
  for (auto item = items_.begin(); item != items_.end(); ++item) {
    if (item->kind != Item::Kind::greedy) continue;
    const Item& next = *past_captures(item + 1);
    const bool is_apart = std::ranges::equal(item->set, next.set, [](bool one, bool other) { return !(one && other); });
    item->is_possessive =
        next.kind == Item::Kind::end || next.kind == Item::Kind::accept || (next.needs_byte() && is_apart);
  }
  first_ = past_captures(items_.begin()) - items_.begin();
  const Item& first = items_[first_];
  skips_runs_ = (first.kind == Item::Kind::lazy || (first.kind == Item::Kind::greedy && !first.is_optional)) &&
                std::ranges::count(items_, Item::Kind::same, &Item::kind) == 0;
}

bool Pattern::find(const Search& search, Match& match) const {
  Matcher matcher(search, match);
  const Item& first = items_[first_];
  const char* const from = search.subject.data() + search.from;
  for (const char* at = from; !matcher.is_stopped(); ++at) {
    if (!is_anchored_ && first.needs_byte()) at = matcher.run_of(first, at, false);
    const char* const end = matcher.match(items_.data(), at);
    if (end && (end != from || search.allows_empty_at_start)) {
      match.whole = {at, end};
      return true;
    }
    if (is_anchored_) break;
    if (!end && skips_runs_) at = matcher.run_of(first, at, true);
    if (at == search.subject.end()) break;
  }
  return false;
}

}  // namespace culvert::script
