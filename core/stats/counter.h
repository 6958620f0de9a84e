#pragma once

#include <atomic>
#include <cstdint>

namespace culvert {

// A number that one thread changes and any may read. Adding to it is a plain load and store, with no locked
// instruction.
class Counter {
 public:
  void add(uint64_t more) { value_.store(get() + more, std::memory_order_relaxed); }
  uint64_t get() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> value_ = 0;
};

}  // namespace culvert
