#include "core/stats/gauges.h"

namespace culvert {

void Gauges::change(const void* holder, Counter& sum, size_t value) {
  if (value == 0) return forget(holder);
  Share& share = shares_.try_emplace(holder, Share{&sum, 0}).first->second;
  share.sum->add(share.sum == &sum ? value - share.value : -share.value);
  if (share.sum != &sum) sum.add(value);
  share = {&sum, value};
}

void Gauges::forget(const void* holder) {
  const auto found = shares_.find(holder);
  if (found == shares_.end()) return;
  found->second.sum->add(-found->second.value);
  shares_.erase(found);
}

}  // namespace culvert
