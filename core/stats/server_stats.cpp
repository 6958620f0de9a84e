#include "core/stats/server_stats.h"

#include <utility>

namespace culvert {

// Each of a second's first thousand replies counts, then every second one counts twice, and so on.
void ServerStats::Part::sample(Duration time, TimePoint now) {
  constexpr uint32_t kAtEachStride = 1000;
  if (now >= second_ends_) {
    second_ends_ = now + 1s;
    in_second_ = 0;
    unsampled_ = 1;
  }
  in_second_ += unsampled_;
  stride_ = 1 + in_second_ / kAtEachStride;
  whole_.reply_times_.get().add(time, std::exchange(unsampled_, 0), now);
}

ServerTraffic ServerStats::report(TimePoint now) const {
  ServerTraffic sum{.messages = earlier_messages_, .bytes = earlier_bytes_};
  parts_.each([&sum](const Part& part) {
    sum.messages += part.messages.get();
    sum.bytes += part.bytes.get();
    sum.backlog_bytes += part.backlog_bytes.get();
  });
  if (const RecentTimes* times = reply_times_.if_made()) sum.reply_time = times->percentiles(now);
  return sum;
}

std::vector<TimeCount> ServerStats::reply_times(TimePoint now) const {
  const RecentTimes* times = reply_times_.if_made();
  return times ? times->counts(now) : std::vector<TimeCount>();
}

void ServerStats::add_earlier(uint64_t messages, uint64_t bytes, const std::vector<TimeCount>& reply_times,
                              TimePoint now) {
  earlier_messages_ += messages;
  earlier_bytes_ += bytes;
  for (const auto& [time, count] : reply_times) reply_times_.get().add(time, count, now);
}

}  // namespace culvert
