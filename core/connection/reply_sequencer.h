#pragma once

#include <boost/circular_buffer.hpp>
#include <functional>
#include <map>

#include "core/base/ring.h"
#include "core/stream/frame_queue.h"

namespace culvert {

// Puts the replies of several sources in the order of their requests. Each source answers its own requests in order,
// one reply for each. It does no I/O.
class ReplySequencer {
 public:
  // Notes who will answer the next requests, before any of them can be answered.
  void expect(std::span<const ReplyRun> runs);
  // The same for as many requests as it takes for that source to owe `count` replies.
  void expect_in_all(uint32_t source, size_t count);
  // Keeps a copy. Replies that nobody asked for take their turn after all that were.
  void add(uint32_t source, const Batch& replies);
  // The same for a reply that is not its request's last, and so leaves that request its turn.
  void add_interim(uint32_t source, const Batch& reply);

  // Notes when the replies that were just added came, for a `delay` that they reach only in their turn.
  void note_arrival(uint32_t source, TimePoint now);
  // When the last of a source's next `count` replies came, if that was noted.
  std::optional<TimePoint> arrival(uint32_t source, size_t count) const;

  // Calls `deliver(source, batch)` with the replies whose turn has come, until it returns false and so leaves them.
  template <class Deliver>
  void release(const Deliver& deliver) {
    while (!order_.empty()) {
      ReplyRun& run = order_.front();
      Source& from = sources_[run.source];
      const FrameQueue& early = from.early;
      const auto count = static_cast<uint32_t>(std::min<size_t>(run.count, early.count()));
      if (count == 0 || !deliver(run.source, head_of(early.view(), count))) return;
      from.pop(count);
      if ((run.count -= count) == 0) order_.pop_front();
    }
  }

  // Whether a source should not be read for now: it is far ahead of one that the client waits for.
  bool is_ahead(uint32_t source) const;
  // Whether no more requests should be read for now.
  bool is_full() const;
  bool empty() const { return order_.empty(); }
  size_t held() const;

  bool awaits(uint32_t source) const;     // it owes a reply
  bool has_turns(uint32_t source) const;  // it does, or has early ones
  uint32_t first_unused_source() const;
  // Gives each source another number, and no two the same.
  void renumber(const std::function<uint32_t(uint32_t)>& number_of);

  SequencerRecord save() const;
  void restore(const SequencerRecord& record);

 private:
  struct Arrival {
    uint64_t through = 0;  // the number of the source's replies so far
    TimePoint time{};
  };

  struct Source {
    void pop(size_t count);
    bool has_turns() const { return owed > 0 || !early.empty(); }

    FrameQueue early;
    size_t owed = 0;  // replies that are expected, and have not come
    uint64_t released = 0;
    Ring<Arrival> arrivals;  // of the early ones
  };

  boost::circular_buffer<ReplyRun> order_;
  std::map<uint32_t, Source> sources_;
};

}  // namespace culvert
