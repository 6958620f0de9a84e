#pragma once

#include <optional>
#include <vector>

#include "core/stats/counter.h"
#include "core/stats/lazy.h"
#include "core/stats/recent_times.h"

namespace culvert {

struct ServerTraffic {
  uint64_t messages = 0;  // sent to it
  uint64_t bytes = 0;
  uint64_t backlog_bytes = 0;
  std::optional<Percentiles> reply_time{};
};

// What one server gets, and how soon it replies. Workers count by themselves, and any thread reads the sums with no
// help from them.
class ServerStats {
 public:
  // One worker's. Reply times are too large to keep for each, so they go to the server's own, and on a busy worker only
  // a sample does.
  class Part {
   public:
    explicit Part(ServerStats& whole) : whole_(whole) {}

    void add_reply(Duration time, TimePoint now) {
      if (++unsampled_ >= stride_ || now >= second_ends_) sample(time, now);
    }

    Counter messages;
    Counter bytes;
    Counter backlog_bytes;

   private:
    void sample(Duration time, TimePoint now);

    ServerStats& whole_;
    TimePoint second_ends_{};
    uint32_t in_second_ = 0;
    uint32_t unsampled_ = 0;
    uint32_t stride_ = 1;
  };

  Part& of(size_t worker, size_t workers) { return parts_.of(worker, workers, *this); }

  // These are for the control thread.
  ServerTraffic report(TimePoint now) const;
  std::vector<TimeCount> reply_times(TimePoint now) const;
  void add_earlier(uint64_t messages, uint64_t bytes, const std::vector<TimeCount>& reply_times, TimePoint now);

 private:
  WorkerParts<Part> parts_;
  Lazy<RecentTimes> reply_times_;
  uint64_t earlier_messages_ = 0;
  uint64_t earlier_bytes_ = 0;
};

}  // namespace culvert
