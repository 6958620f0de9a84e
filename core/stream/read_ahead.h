#pragma once

#include "core/base/buffer.h"
#include "core/base/ring.h"
#include "core/base/time.h"

namespace culvert {

// What has arrived behind a message that a `delay` holds, with the time at which each part did.
class ReadAhead {
 public:
  static constexpr size_t kMostBytes = 4 * kMiB;

  bool empty() const { return arrivals_.empty(); }
  bool is_full() const { return bytes_.size() >= kMostBytes; }
  Bytes bytes() const { return bytes_.view(); }
  size_t held() const { return bytes_.capacity() + arrivals_.capacity() * sizeof(Arrival); }

  // What comes within one millisecond is one part, so that the parts are few however small the reads are.
  void push(Bytes bytes, TimePoint now) {
    if (bytes.empty()) return;
    bytes_.append(bytes);
    const auto tick = [](TimePoint time) { return time.time_since_epoch() / 1ms; };
    if (empty() || tick(arrivals_.back().time) != tick(now)) push_back(arrivals_, {});
    arrivals_.back() = {arrivals_.back().size + bytes.size(), std::max(arrivals_.back().time, now)};
  }

  // Moves the first part to the end of `into`, and says when it arrived.
  TimePoint pop(Buffer& into) {
    const Arrival first = arrivals_.front();
    arrivals_.pop_front();
    into.append(bytes_.view().substr(0, first.size));
    bytes_.consume(first.size);
    return first.time;
  }

 private:
  struct Arrival {
    size_t size = 0;
    TimePoint time{};
  };

  Buffer bytes_;
  Ring<Arrival> arrivals_;
};

}  // namespace culvert
