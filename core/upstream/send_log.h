#pragma once

#include <functional>
#include <optional>

#include "core/base/ring.h"
#include "core/stream/frame_queue.h"
#include "core/stream/wire_map.h"

namespace culvert {

// How a connection to a server ends, which decides what can be said of its frames.
enum class LinkEnd : uint8_t {
  failed,     // the server reset it or died
  refused,    // it had closed its socket, as far as we can tell with all read, and reset what came afterwards
  abandoned,  // it had closed its socket with bytes unread
  aborted,    // we reset it, and the server may not read what it has
  closed,     // in order: the kernel goes on sending what it has
};

// What became of the frames of a connection that has ended. They are numbered from 1.
struct Settlement {
  uint64_t first_doubtful = 1;  // those before it were delivered
  uint64_t first_unread = 1;    // it and the later ones cannot have been read
  FrameQueue again;             // the doubtful that may be retried, and then the unread
  size_t retried = 0;
  size_t lost = 0;  // the other doubtful ones
};

// Writes one link's frames, and keeps each until TCP shows what became of it. Offsets count the bytes of frames.
//
//   | forgotten | recent: acknowledged, but perhaps unread | unsettled | the link's own frames |
class SendLog {
 public:
  // Is told of frames that need keeping no longer, because they were delivered or lost. It may be empty.
  using Listener = std::function<void(std::span<const FrameTag>)>;

  // Writes what the socket takes of the first `most` unwritten bytes, and says how many that was.
  size_t write(FrameQueue& frames, size_t most, Channel& channel);
  // Returns whether the server has acknowledged more.
  bool update(const SendProgress& progress, const Listener& settled);
  void note_fin() { fin_covers_ = fin_covers_.value_or(wire_.acknowledged()); }  // just after an update()
  bool has_fin() const { return fin_covers_.has_value(); }
  bool has_acknowledged_since_fin() const { return fin_covers_ != wire_.acknowledged(); }
  size_t largest_window() const { return largest_window_; }
  bool has_recent() const { return !recent_.empty() || !unsettled_.empty(); }
  // All that was written has been answered.
  void forget();
  // Just after an update(). It empties the log and `frames`. `filler` is as in LinkPolicy.
  Settlement settle(LinkEnd end, const SendProgress& progress, uint32_t kernel_end, FrameQueue& frames, size_t filler,
                    const Listener& settled);

  uint64_t frame_count() const { return frame_count_; }  // written in full
  size_t unacknowledged() const { return wire_.written() - wire_.acknowledged(); }
  bool is_surely_read_in_part() const { return wire_.acknowledged() > reach(); }
  void each_unsettled(const std::function<void(FrameQueue&)>& visit);

  size_t held() const;
  size_t held_for_retry() const;
  void give_up_retries();

  SendLogRecord save(const Channel& channel) const;
  // `begun` bytes of a further frame have been written.
  void restore(const SendLogRecord& record, size_t begun, const Channel& channel);
  // A record does not say where other bytes lie among the frames, so TCP's progress may then be underrated.
  void assume_all_may_be_read() { maybe_read_ = wire_.written(); }

 private:
  struct Run {
    size_t bytes;
    size_t count;
    FrameQueue frames;  // only if some may be retried
  };

  size_t reach() const;  // how much of what is acknowledged may be unread
  // A retry also covers one read, which a server that exits may not have dealt with.
  size_t retry_reach() const { return reach() + 64 * kKiB; }
  uint64_t offset_before_ack(size_t bytes) const {
    return wire_.acknowledged() - std::min<uint64_t>(wire_.acknowledged(), bytes);
  }
  void keep(FrameQueue frames);
  void remember(FrameQueue frames);

  WireMap wire_;
  Ring<FrameQueue> unsettled_;
  Ring<Run> recent_;
  size_t recent_bytes_ = 0;
  uint64_t settled_ = 0;  // where `unsettled_` starts
  uint64_t maybe_read_ = 0;
  uint64_t frame_count_ = 0;
  size_t largest_window_ = 0;
  std::optional<uint64_t> fin_covers_;
  bool is_encrypted_ = false;
};

}  // namespace culvert
