#pragma once

#include "core/outlet/multiplex.h"

namespace culvert {

// `mode: multiplex` for a protocol with GatewayTraits. A request that fails gets the protocol's own error, as if from
// its server, and the client stays.
class Gateway final : public Multiplex {
 public:
  using Multiplex::Multiplex;

  void advance() override;
  void take(const Batch& requests) override;
  bool excuse(Bytes request) override;
  void save(OutletRecord& record) override;
  void restore(OutletRecord& record) override;

 private:
  void deliver(const Batch& replies) override;
  bool is_held_back() const override { return is_stale() || Multiplex::is_held_back(); }
  void time_out() override;

  TimePoint stale_at() const { return after(client_ended_, config().gateway->traits().stale_after); }
  bool is_stale() const { return client_.now() >= stale_at(); }
  // Nothing may overtake the replies that are still to come.
  bool owes_earlier_replies() const { return in_flight() > 0 && config().spec.keeps_order(); }
  void drop_waiting();
  bool write_error(Bytes request, RequestError error, FrameWriter& out);
  void translate(const Batch& replies);

  Ring<uint32_t> heads_;  // of the unanswered requests, in order, if it keeps their ids
  TimePoint client_ended_ = kNever;
};

}  // namespace culvert
