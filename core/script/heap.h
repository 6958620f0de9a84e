#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace culvert::script {

// The memory of one interpreter, which is counted against the Budget of whichever call takes it.
class Heap {
 public:
  Heap() = default;
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  ~Heap();

  // A lua_Alloc, whose user data is a Heap.
  static void* reallocate(void* heap, void* block, size_t old_size, size_t new_size);

  size_t used() const { return used_; }
  uint64_t ever_allocated() const { return ever_allocated_; }

 private:
  // Lua's collector frees thousands of small strings at once, which is more than malloc keeps at hand.
  static constexpr size_t kStep = 16;
  static constexpr size_t kClasses = 16;

  struct Spare {
    Spare* next;
  };

  static size_t class_of(size_t size) { return (size + kStep / 2 - 1) / kStep; }
  static size_t size_of_class(size_t index) { return index * kStep + kStep / 2; }  // malloc's own sizes

  void* take(size_t size);
  void give_back(void* block, size_t size);
  void* resize(void* block, size_t old_size, size_t new_size);

  std::array<Spare*, kClasses> spares_{};
  size_t spare_bytes_ = 0;
  size_t used_ = 0;
  uint64_t ever_allocated_ = 0;
};

}  // namespace culvert::script
