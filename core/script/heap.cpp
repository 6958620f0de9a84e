#include "core/script/heap.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "core/script/budget.h"

namespace culvert::script {
namespace {

constexpr size_t kMostSpareBytes = 256 * kKiB;

}  // namespace

Heap::~Heap() {
  for (Spare* spare : spares_) {
    while (spare) std::free(std::exchange(spare, spare->next));
  }
}

inline void* Heap::take(size_t size) {
  const size_t index = class_of(size);
  if (index >= kClasses) return std::malloc(size);
  if (!spares_[index]) return std::malloc(size_of_class(index));
  spare_bytes_ -= size_of_class(index);
  return std::exchange(spares_[index], spares_[index]->next);
}

inline void Heap::give_back(void* block, size_t size) {
  const size_t index = class_of(size);
  if (index >= kClasses || spare_bytes_ >= kMostSpareBytes) return std::free(block);
  spare_bytes_ += size_of_class(index);
  spares_[index] = new (block) Spare{spares_[index]};
}

[[gnu::noinline]] void* Heap::resize(void* block, size_t old_size, size_t new_size) {
  if (class_of(old_size) >= kClasses && class_of(new_size) >= kClasses) return std::realloc(block, new_size);
  void* const fresh = take(new_size);
  if (!fresh) return nullptr;
  std::memcpy(fresh, block, std::min(old_size, new_size));
  give_back(block, old_size);
  return fresh;
}

void* Heap::reallocate(void* heap, void* block, size_t old_size, size_t new_size) {
  Heap& self = *static_cast<Heap*>(heap);
  if (!block) old_size = 0;  // it is then the type of the new object
  if (new_size == 0) {
    Budget::allocate(-static_cast<int64_t>(old_size));
    self.used_ -= old_size;
    if (block) self.give_back(block, old_size);
    return nullptr;
  }
  constexpr size_t kLargest = INT64_MAX / 2;
  if (!Budget::allocate(static_cast<int64_t>(std::min(new_size, kLargest) - old_size))) return nullptr;
  void* const fresh = block ? self.resize(block, old_size, new_size) : self.take(new_size);
  if (!fresh) return nullptr;
  self.used_ += new_size - old_size;
  self.ever_allocated_ += new_size - std::min(old_size, new_size);
  return fresh;
}

}  // namespace culvert::script
