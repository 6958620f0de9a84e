#pragma once

#include <cstdint>
#include <cstring>
#include <utility>

#include "core/base/bytes.h"

namespace culvert {

// A contiguous queue of bytes. Empty, it is one null pointer; its memory comes from a pool of the calling thread and
// goes back as soon as the last byte is consumed.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Bytes bytes) { append(bytes); }
  Buffer(Buffer&& other) noexcept : block_(std::exchange(other.block_, nullptr)) {}
  Buffer& operator=(Buffer&& other) noexcept {
    std::swap(block_, other.block_);
    other.clear();
    return *this;
  }
  ~Buffer() { clear(); }

  bool empty() const { return size() == 0; }
  size_t size() const { return block_ ? block_->end - block_->begin : 0; }
  size_t capacity() const { return block_ ? block_->capacity : 0; }
  Bytes view() const { return block_ ? Bytes(block_->data() + block_->begin, size()) : Bytes(); }

  // Room for at least `count` more bytes, which commit() then adds. Invalidates views.
  MutableBytes prepare(size_t count) {
    if (!block_ || block_->capacity - block_->end < count) make_room(count);
    return {block_->data() + block_->end, block_->capacity - block_->end};
  }
  void commit(size_t count) { block_->end += count; }

  void append(Bytes bytes) {
    if (bytes.empty()) return;
    std::memcpy(prepare(bytes.size()).data(), bytes.data(), bytes.size());
    commit(bytes.size());
  }

  void consume(size_t count) {
    if (count >= size()) return clear();
    block_->begin += count;
  }

  void clear() {
    if (block_) release(std::exchange(block_, nullptr));
  }

  // Moves what is left into a smaller block if it fills little of this one. Invalidates views.
  void shrink();

  // The capacity that this thread's buffers have taken less what they gave back. Only the sum over threads has meaning.
  static int64_t held_by_thread();
  // Large blocks that this thread keeps for the next large message, until it is told to drop them.
  static size_t spare_bytes();
  static void drop_spares();

 private:
  struct Block {
    size_t capacity, begin, end;
    Block* next_free;
    char* data() { return reinterpret_cast<char*>(this + 1); }
  };
  class Pool;

  void make_room(size_t count);
  static void release(Block* block);

  Block* block_ = nullptr;
};

// Counts memory that is not in a Buffer toward Buffer::held_by_thread(), for as long as it lives.
class MemoryCharge {
 public:
  MemoryCharge() = default;
  MemoryCharge(const MemoryCharge&) = delete;
  MemoryCharge& operator=(const MemoryCharge&) = delete;
  ~MemoryCharge() { set(0); }

  size_t bytes() const { return bytes_; }
  void set(size_t bytes);

 private:
  size_t bytes_ = 0;
};

// Gives the system the pages of malloc's that are free.
void trim_heap();

}  // namespace culvert
