#include "core/stream/coordinator.h"

#include <algorithm>

namespace culvert {

std::vector<size_t> Coordinator::pick_victims(const std::vector<std::vector<Holding>>& holdings) const {
  int64_t excess = buffered - memory_limit;
  std::vector<size_t> victims(worker_count);
  if (excess <= 0) return victims;
  // Finding the largest takes a look at every connection, so make some room while at it.
  excess += memory_limit / 32;
  std::vector<std::pair<Holding, size_t>> holders;  // each with its worker
  for (size_t worker = 0; worker < worker_count; ++worker) {
    for (const Holding& holding : holdings[worker]) holders.emplace_back(holding, worker);
  }
  std::ranges::sort(holders, std::greater());
  for (auto holder = holders.begin(); holder != holders.end() && excess > 0; ++holder) {
    excess -= static_cast<int64_t>(holder->first.bytes);
    ++victims[holder->second];
  }
  return victims;
}

}  // namespace culvert
