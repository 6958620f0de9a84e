#pragma once

#include "core/base/ring.h"
#include "core/stream/channel.h"

namespace culvert {

// Turns places on a channel's wire, as Channel::written() counts them, into offsets in a stream that was written to it.
// They differ by TLS, and by other bytes in between.
class WireMap {
 public:
  // Just after the channel has taken `bytes` of the stream, from `wire_start` on.
  void add(const Channel& channel, uint32_t wire_start, size_t bytes);
  // How much of the stream a peer can read that has the wire up to there.
  uint64_t offset_at(uint32_t on_wire) const;
  void acknowledge(uint32_t on_wire);
  void acknowledge_all();

  uint64_t written() const { return written_; }
  uint64_t acknowledged() const { return acknowledged_; }

  // Nothing, unless a TLS record is unacknowledged.
  std::vector<MarkRecord> save(const Channel& channel) const;
  // With no marks, the bytes from `acknowledged` to `written` are taken to be the last on the wire.
  void restore(const Channel& channel, uint64_t acknowledged, uint64_t written, std::span<const MarkRecord> marks = {});

 private:
  // Where a write ended, or under TLS one of its records.
  struct Mark {
    uint32_t on_wire;
    bool ends_record;
    uint64_t offset;
  };

  Ring<Mark> marks_;  // of unacknowledged bytes
  uint64_t acknowledged_ = 0;
  uint64_t written_ = 0;
};

}  // namespace culvert
