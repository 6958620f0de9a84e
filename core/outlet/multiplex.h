#pragma once

#include "core/outlet/matcher.h"
#include "core/outlet/pooled_outlet.h"

namespace culvert {

class SharedLink;

// `mode: multiplex` with replies. The client stays on one link while it has requests in flight.
class Multiplex final : public PooledOutlet, public Requester {
 public:
  using PooledOutlet::PooledOutlet;
  ~Multiplex() override { detach(); }

  bool has_replied() const override { return is_finished_ && in_flight_ == 0 && waiting_.empty(); }
  void close(const CloseCause& cause, bool /*reset*/) override { discard_waiting(loss_reason_of(cause.reason)); }
  Placement placement() const override;
  bool waits_alone() const override { return link_ != nullptr || is_held_back(); }

  // For its link.
  size_t in_flight() const { return in_flight_; }
  void attach(SharedLink& link, size_t requests);
  void detach();
  void answer(const Batch& replies);
  void take_back(FrameQueue& requests);  // all that it has in flight, to send them again
  void fail(CloseCause cause);

  ListHook on_link;

 private:
  size_t send(const Batch& requests) override;
  void time_out() override;
  bool is_held_back() const;  // from the links, so that it can migrate without one

  SharedLink* link_ = nullptr;  // while it has requests in flight
  uint32_t in_flight_ = 0;
};

}  // namespace culvert
