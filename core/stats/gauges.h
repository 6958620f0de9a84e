#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "core/stats/counter.h"

namespace culvert {

// Keeps Counters at the sum of what their holders have now, so that a report need visit no connection. A holder is any
// address. It takes no memory while it has nothing, and must be forgotten before it or its Counter ends. For one
// worker's thread.
class Gauges {
 public:
  void set(const void* holder, Counter& sum, size_t value) {
    if (value > 0 || sum.get() > 0) change(holder, sum, value);
  }
  void forget(const void* holder);
  bool empty() const { return shares_.empty(); }  // so one that has nothing need not even find its Counter

 private:
  struct Share {
    Counter* sum;
    size_t value;
  };

  void change(const void* holder, Counter& sum, size_t value);

  boost::unordered_flat_map<const void*, Share> shares_;
};

}  // namespace culvert
