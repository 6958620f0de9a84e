#pragma once

#include <atomic>
#include <memory>
#include <utility>
#include <vector>

namespace culvert {

// An object that is made by whichever thread first needs it, and takes only a pointer until then.
template <class T>
class Lazy {
 public:
  Lazy() = default;
  Lazy(const Lazy&) = delete;
  ~Lazy() { delete if_made(); }

  template <class... Arguments>
  T& get(Arguments&&... arguments) {
    T* const object = if_made();
    return object ? *object : make(std::forward<Arguments>(arguments)...);
  }
  T* if_made() const { return object_.load(std::memory_order_acquire); }

 private:
  template <class... Arguments>
  [[gnu::noinline]] T& make(Arguments&&... arguments) {
    auto made = std::make_unique<T>(std::forward<Arguments>(arguments)...);
    T* other = nullptr;
    return object_.compare_exchange_strong(other, made.get()) ? *made.release() : *other;
  }

  std::atomic<T*> object_ = nullptr;
};

// A Part for each worker that has needed one, which any thread may visit.
template <class Part>
class WorkerParts {
 public:
  template <class... Arguments>
  Part& of(size_t worker, size_t workers, Arguments&&... arguments) {
    return parts_.get(workers)[worker].get(std::forward<Arguments>(arguments)...);
  }

  template <class Visit>
  void each(const Visit& visit) const {
    if (const std::vector<Lazy<Part>>* parts = parts_.if_made()) {
      for (const Lazy<Part>& each : *parts) {
        if (const Part* part = each.if_made()) visit(*part);
      }
    }
  }

 private:
  Lazy<std::vector<Lazy<Part>>> parts_;
};

}  // namespace culvert
