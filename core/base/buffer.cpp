#include "core/base/buffer.h"

#include <malloc.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <new>

namespace culvert {
namespace {

constexpr size_t kSmallestBlock = 256;
constexpr size_t kLargestPooledBlock = 512 * kKiB;
constexpr size_t kMostPooledBytes = 8 * kMiB;
constexpr size_t kMostSpareBytes = 64 * kMiB;
constexpr size_t kMostSlack = 4;  // times the bytes that a block is for

// Plain data, so that a buffer that dies after its thread's pool can still read them.
thread_local int64_t held = 0;
thread_local size_t spare = 0;
thread_local bool pool_is_gone = false;

}  // namespace

// Free blocks by power of two. Larger ones have any size, so that malloc can grow them in place, and are kept as spares
// only for a while: a fresh one costs a fault for every page.
class Buffer::Pool {
 public:
  Pool() = default;
  Pool(const Pool&) = delete;
  ~Pool() {
    drop_spares();
    pool_is_gone = true;
    for (Block* block : free_) {
      while (block) std::free(std::exchange(block, block->next_free));
    }
  }

  static Block* take(size_t size) {
    const size_t capacity = size > kLargestPooledBlock ? size : std::bit_ceil(std::max(size, kSmallestBlock));
    Block* block = serves(capacity) ? local().pop(capacity) : pop_spare(capacity);
    const size_t actual = block ? block->capacity : capacity;
    if (!block) block = reallocate(nullptr, capacity);
    *block = {.capacity = actual, .begin = 0, .end = 0, .next_free = nullptr};
    held += static_cast<int64_t>(actual);
    return block;
  }

  static Block* grow(Block* block, size_t capacity) {
    block = reallocate(block, capacity);
    held += static_cast<int64_t>(capacity - std::exchange(block->capacity, capacity));
    return block;
  }

  static void give(Block* block) {
    held -= static_cast<int64_t>(block->capacity);
    if (!(serves(block->capacity) ? local().push(block) : push_spare(block))) std::free(block);
  }

  // The link to a spare that suits `size`, or null.
  static Block** find_spare(size_t size) {
    for (Block** link = spare > 0 ? &local().spares_ : nullptr; link && *link; link = &(*link)->next_free) {
      if ((*link)->capacity >= size && (*link)->capacity <= kMostSlack * size) return link;
    }
    return nullptr;
  }

  void drop_spares() {
    while (spares_) std::free(std::exchange(spares_, spares_->next_free));
    spare = 0;
  }

  static Pool& local() {
    thread_local Pool pool;
    return pool;
  }

 private:
  static bool serves(size_t capacity) { return capacity <= kLargestPooledBlock && !pool_is_gone; }

  static Block* reallocate(Block* block, size_t capacity) {
    void* memory = std::realloc(block, sizeof(Block) + capacity);
    if (!memory) throw std::bad_alloc();
    return static_cast<Block*>(memory);
  }

  Block* pop(size_t capacity) {
    Block*& first = free_[std::countr_zero(capacity)];
    if (!first) return nullptr;
    pooled_ -= capacity;
    return std::exchange(first, first->next_free);
  }

  bool push(Block* block) {
    if (pooled_ + block->capacity > kMostPooledBytes) return false;
    pooled_ += block->capacity;
    block->next_free = std::exchange(free_[std::countr_zero(block->capacity)], block);
    return true;
  }

  static Block* pop_spare(size_t size) {
    Block** link = find_spare(size);
    if (!link) return nullptr;
    spare -= (*link)->capacity;
    return std::exchange(*link, (*link)->next_free);
  }

  static bool push_spare(Block* block) {
    if (pool_is_gone || spare + block->capacity > kMostSpareBytes) return false;
    spare += block->capacity;
    block->next_free = std::exchange(local().spares_, block);
    return true;
  }

  Block* spares_ = nullptr;
  std::array<Block*, std::bit_width(kLargestPooledBlock)> free_{};
  size_t pooled_ = 0;
};

void Buffer::make_room(size_t count) {
  if (!block_) {
    block_ = Pool::take(count);
    return;
  }
  const size_t used = size();
  // Sliding costs no more than the bytes consumed since the last slide, which keeps a queue linear.
  if (block_->begin >= used && block_->capacity - used >= count) {
    std::memcpy(block_->data(), block_->data() + block_->begin, used);
    block_->begin = 0;
    block_->end = used;
    return;
  }
  const size_t wanted = used + std::max(count, used / 2);
  if (block_->capacity > kLargestPooledBlock && block_->begin == 0 && !Pool::find_spare(wanted)) {
    block_ = Pool::grow(block_, wanted);
    return;
  }
  Block* larger = Pool::take(wanted);
  std::memcpy(larger->data(), block_->data() + block_->begin, used);
  larger->end = used;
  release(std::exchange(block_, larger));
}

void Buffer::shrink() {
  if (capacity() > kMostSlack * std::max(size(), kSmallestBlock)) *this = Buffer(view());
}

void Buffer::release(Block* block) { Pool::give(block); }

size_t Buffer::spare_bytes() { return spare; }

void Buffer::drop_spares() { Pool::local().drop_spares(); }

int64_t Buffer::held_by_thread() { return held; }

void MemoryCharge::set(size_t bytes) { held += static_cast<int64_t>(bytes - std::exchange(bytes_, bytes)); }

void trim_heap() { malloc_trim(0); }

}  // namespace culvert
