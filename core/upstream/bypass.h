#pragma once

#include <bitset>
#include <boost/unordered/unordered_flat_map.hpp>

#include "core/upstream/link_set.h"

namespace culvert {

// With `hash`, lets the messages of servers that keep up go past a disk queue that holds those of a server that does
// not. It remembers whose messages have gone to the queue since that was last empty, so that none is overtaken.
class Bypass {
 public:
  enum class Way : uint8_t { sent, wait, queue };

  // `hiccup` is how long a server may be full before its messages go to the queue.
  Way route(LinkSet& links, const Batch& frame, FrameTag tag, Duration hiccup);

  bool is_open() const { return is_open_; }
  bool has_queued() const { return has_queued_; }
  // The queue has gained messages that route() has not seen, so nothing may pass it until it is empty.
  void close() { is_open_ = false; }
  // The same for frames that are known. Where keys never change server, those of other servers may still pass.
  void note_queued(LinkSet& links, const Batch& frames, FrameTag common);
  void note_empty_queue();

 private:
  struct ServerState {
    TimePoint full_since = kNever;
    bool has_queued = false;
  };

  boost::unordered_flat_map<uint64_t, ServerState> servers_;  // by Server::hash
  std::bitset<size_t{1} << 16> queued_keys_;                  // since a key can change server
  bool is_open_ = false;
  bool has_queued_ = false;
};

}  // namespace culvert
