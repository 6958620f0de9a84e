#pragma once

#include <algorithm>
#include <memory>
#include <span>

namespace culvert {

// A growing array that, unlike std::vector, hands out room without filling it first.
template <class T>
class Scratch {
 public:
  size_t size() const { return size_; }
  size_t capacity_in_bytes() const { return capacity_ * sizeof(T); }
  T* data() { return data_.get(); }
  std::span<const T> view() const { return {data_.get(), size_}; }

  // Room for `count` more, which commit() then adds. Invalidates views.
  T* prepare(size_t count) {
    if (capacity_ - size_ < count) grow(count);
    return data_.get() + size_;
  }
  void commit(size_t count) { size_ += count; }

  void push_back(T value) {
    *prepare(1) = value;
    ++size_;
  }
  void truncate(size_t size) { size_ = size; }

 private:
  [[gnu::noinline]] void grow(size_t count) {
    const size_t capacity = std::max({size_ + count, 2 * capacity_, size_t{256}});
    auto larger = std::make_unique_for_overwrite<T[]>(capacity);
    std::copy_n(data_.get(), size_, larger.get());
    data_ = std::move(larger);
    capacity_ = capacity;
  }

  std::unique_ptr<T[]> data_;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace culvert
