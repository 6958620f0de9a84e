#pragma once

#include <memory>
#include <vector>

#include "core/net/network.h"

namespace culvert {

// One worker's pipes. There are few, since each costs two descriptors and counts against the user's pipe memory.
class PipePool {
 public:
  static constexpr size_t kCapacity = 1 * kMiB;

  Pipe* borrow(TimePoint now);
  void give_back(Pipe* pipe);  // one that still holds bytes is closed
  void close_idle();

 private:
  std::vector<std::unique_ptr<Pipe>> idle_;
  size_t lent_ = 0;
  TimePoint retry_at_;
};

}  // namespace culvert
