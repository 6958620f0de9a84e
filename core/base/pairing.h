#pragma once

#include <cstdint>
#include <vector>

namespace culvert {

// Pairs the items of an old list with those of a new one, by tests that go from strict to loose.
class Pairing {
 public:
  static constexpr uint32_t kNone = UINT32_MAX;

  Pairing(size_t old_count, size_t new_count) : partners_(old_count, kNone), is_taken_(new_count) {}

  // Each search goes on from the last match, so lists that are much the same take linear time.
  template <class Matches>
  void pair_where(const Matches& matches) {
    size_t start = 0;
    for (size_t old = 0; old < partners_.size(); ++old) {
      for (size_t step = 0; step < is_taken_.size() && partners_[old] == kNone; ++step) {
        const size_t next = (start + step) % is_taken_.size();
        if (is_taken_[next] || !matches(old, next)) continue;
        partners_[old] = static_cast<uint32_t>(next);
        is_taken_[next] = true;
        start = next + 1;
      }
    }
  }

  const std::vector<uint32_t>& partners() const { return partners_; }  // of the old items
  bool is_taken(size_t next) const { return is_taken_[next]; }

 private:
  std::vector<uint32_t> partners_;
  std::vector<bool> is_taken_;
};

}  // namespace culvert
