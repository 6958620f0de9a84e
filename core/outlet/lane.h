#pragma once

#include "core/outlet/multiplex.h"

namespace culvert {

// The way of one session's requests to the shared links of one login, and perhaps of one shard. Each request gets
// exactly one reply, in order: the server's, or else an error.
class Lane final : public Multiplex {
 public:
  class Listener {
   public:
    // These come in any turn of the worker, and must not destroy the lane.
    virtual void take_replies(Lane& from, const Batch& replies) = 0;
    virtual void note_refused_login() = 0;  // before the replies that say so

   protected:
    ~Listener() = default;
  };

  Lane(OutletClient& client, const OutletConfig& its_config, const Login& login, Listener& listener,
       Shards::Id shard = Shards::kAny)
      : Multiplex(client, its_config, login), listener_(listener), shard_(shard) {}

  Shards::Id shard() const { return shard_; }
  using Multiplex::pool;
  // Its next request is sent only on a link that awaits no reply.
  void await_idle_link() { needs_idle_link_ = true; }

  std::optional<size_t> next_member() const override;
  bool waits_alone() const override { return Multiplex::waits_alone() || (shard_ != Shards::kAny && !next_member()); }
  void refuse_login(const Server& server, Bytes reply) override;
  void fail(CloseCause cause) override;

 private:
  void deliver(const Batch& replies) override;
  SharedLink* link_to_shard();
  std::pair<SharedLink*, size_t> link_for(const Batch& requests) override;
  bool is_held_back() const override { return false; }
  bool has_server() const override;
  void time_out() override;

  Listener& listener_;
  const Shards::Id shard_;
  bool needs_idle_link_ = false;
};

// The protocol's error reply, and the same frame so many times.
std::string error_reply(const OutletConfig& config, RequestError error, Bytes text = {});
FrameQueue repeated(Bytes frame, size_t count);

}  // namespace culvert
