#include "core/stats/gauges.h"

#include <utility>

namespace culvert {

void Gauges::change(const void* holder, Counter& sum, size_t value) {
  if (value == 0) return forget(holder);
  Share& share = shares_.try_emplace(holder, Share{&sum, 0}).first->second;
  sum.add(value - std::exchange(share.value, value));
}

void Gauges::forget(const void* holder) {
  const auto found = shares_.find(holder);
  if (found == shares_.end()) return;
  found->second.sum->add(-found->second.value);
  shares_.erase(found);
}

}  // namespace culvert
