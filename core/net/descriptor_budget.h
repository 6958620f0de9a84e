#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace culvert {

// The descriptors that clients may take, over all listeners.
struct DescriptorBudget {
  std::atomic<size_t> descriptors = SIZE_MAX;
  std::atomic<size_t> in_use = 0;
  std::atomic<bool> awaited = false;  // the next connection to end calls `freed`, on its thread
  std::function<void()> freed{};

  void release(size_t count) {
    in_use -= count;
    if (awaited && awaited.exchange(false)) freed();
  }
  // Whether a listener whose clients hold `held` may take `count` more. It leaves a tenth of what it could have to any
  // other listeners, and so does each of those.
  bool has_room(size_t count, size_t held, bool has_rivals) const {
    const size_t needed = in_use + count + (has_rivals ? held / 9 : 0);
    return needed <= descriptors;
  }
  // Whether an open connection may take one more. The last eighth is kept for new clients.
  bool has_spare() const { return in_use < descriptors - descriptors / 8; }
};

}  // namespace culvert
