#pragma once

#include "core/outlet/pooled_outlet.h"

namespace culvert {

// `spread` and `multiplex` with `match: none`. A message is the pool's once that has taken it, so the client is tied to
// no link, and may leave before its messages do.
class OneWay final : public PooledOutlet {
 public:
  using PooledOutlet::PooledOutlet;

  void take(const Batch& messages) override;
  Pause blocked() const override;
  bool awaits_server() const override;
  bool has_replied() const override { return is_mirror() || (is_finished_ && waiting_.empty()); }
  void close(const CloseCause& cause, bool reset) override;
  size_t undelivered() const override { return is_mirror() ? 0 : waiting_.bytes(); }
  bool delays_move() const override;
  void restore(OutletRecord& record) override;

 private:
  size_t send(const Batch& messages) override;
  void time_out() override;
  bool is_mirror() const { return config().spec.role == OutletSpec::Role::mirror; }
  FrameTag common_tag() const;

  TimePoint sent_at_{};  // when the pool last took messages
};

}  // namespace culvert
