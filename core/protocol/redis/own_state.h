#pragma once

#include <deque>

#include "core/protocol/redis/identity.h"
#include "core/protocol/redis/saved.h"

namespace culvert::redis {

// The state of a client's own connection, as its commands and their replies show it.
class OwnState {
 public:
  explicit OwnState(Shards::Id its_shard) : shard(its_shard) {}
  explicit OwnState(SavedReader& saved);
  void save(SavedWriter& saved) const;

  // These note a command that is sent: the client's, which is null if the table lacks it, or one of culvert's.
  void expect(const std::optional<Request>& request, Bytes frame);
  void expect_hidden();
  // Says whether the client gets the frame.
  bool hear(Bytes frame, Identity& identity);

  bool is_needed() const;
  bool awaits_reply() const { return !awaited_.empty(); }
  bool is_full() const;  // no more commands should be sent for now
  size_t replies_owed() const;
  bool is_streaming() const { return is_streaming_; }
  bool may_be_in_multi() const { return may_be_in_multi_; }  // when the next command reaches the server
  bool may_block() const { return may_block_; }
  bool is_kept() const { return is_kept_; }
  bool has_written() const { return has_written_; }
  size_t held() const;

  Shards::Id shard = Shards::kAny;
  bool is_stale = false;   // the client's identity has changed elsewhere, or been reset
  bool is_doomed = false;  // a command of its transaction did not reach the server

 private:
  struct Awaited {
    enum class Kind : uint8_t { plain, hidden, unknown, command };

    Kind kind;
    uint64_t count = 1;     // of such commands in a row, or of the confirmations that are still to come
    std::string command{};  // whose reply matters
  };

  bool is_subscribed() const { return subscriptions_ + shard_subscriptions_ > 0; }
  bool is_unasked(Bytes frame) const;
  bool confirm(const Request& request, Bytes frame);
  void follow(const Request& request, Bytes reply, Identity& identity);

  std::deque<Awaited> awaited_;
  uint64_t subscriptions_ = 0;  // to channels and patterns
  uint64_t patterns_ = 0;
  uint64_t shard_subscriptions_ = 0;
  bool has_arrays_as_pushes_ = false;  // it subscribed in RESP2
  bool may_be_in_multi_ = false;
  bool is_in_multi_ = false;
  bool is_watching_ = false;
  bool is_kept_ = false;
  bool is_streaming_ = false;
  bool is_resetting_ = false;
  bool has_written_ = false;
  bool may_block_ = false;  // a command that awaits its reply

  template <class Self, class Visit>
  static void each_member(Self& self, Visit&& visit);
};

}  // namespace culvert::redis
