#pragma once

#include "core/outlet/matcher.h"
#include "core/outlet/pooled_outlet.h"

namespace culvert {

class SharedLink;

// `mode: multiplex` with replies. The client stays on one link while it has requests in flight, so a request whose key
// is another server's waits for the replies to those before it.
class Multiplex : public PooledOutlet, public Requester {
 public:
  using PooledOutlet::PooledOutlet;
  ~Multiplex() override { detach(); }

  bool has_replied() const override { return is_finished_ && in_flight_ == 0 && waiting_.empty(); }
  void close(const CloseCause& cause, bool /*reset*/) override { discard_waiting(loss_reason_of(cause.reason)); }
  Placement placement() const override;
  std::optional<size_t> replies_owed() const override;
  bool waits_alone() const override { return link_ != nullptr || awaits_turn_ || is_held_back(); }

  // For its link.
  size_t in_flight() const { return in_flight_; }
  void attach(SharedLink& link, size_t requests);
  void detach();
  void answer(const Batch& replies, size_t completed);  // so many of them are the last of their requests
  uint64_t key() const { return key_; }
  void take_back(FrameQueue& requests);  // all that it has in flight, to send them again
  virtual void fail(CloseCause cause);   // its requests in flight will get no reply
  // The same for this one alone. Returns false unless it has told its client, and goes on.
  virtual bool excuse(Bytes /*request*/) { return false; }

  ListHook on_link;

 protected:
  virtual void deliver(const Batch& replies);
  virtual std::pair<SharedLink*, size_t> link_for(const Batch& requests);  // and for how many of them
  virtual bool is_held_back() const;  // from the links, so that it can migrate without one
  void time_out() override;
  SharedLink* link() const { return link_; }

 private:
  size_t send(const Batch& requests) override;
  SharedLink* busy_link(const Server* server) const;
  bool refuse(std::string_view cause, bool is_script_error);

  SharedLink* link_ = nullptr;  // while it has requests in flight
  uint32_t in_flight_ = 0;
  bool awaits_turn_ = false;  // a request in flight has the same value in its field as the next one here
};

}  // namespace culvert
