#pragma once

#include "core/outlet/dedicated.h"

namespace culvert {

// `mode: connection` for a client that has other outlets or sources of replies, or whose first request picks its
// server. It is dialled for that request, which waits meanwhile, and its replies reach the client only as whole frames.
class FramedDedicated : public Dedicated, private FlowSink {
 public:
  using Dedicated::Dedicated;
  ~FramedDedicated() override { client().context.gauges.forget(&waiting_); }

  void flush() override;
  void take(const Batch& requests) override;
  Channel* channel() override { return nullptr; }
  void finish(bool close_notify) override;
  bool has_replied() const override { return replies_.over() && channel_.backlog() == 0; }

  size_t undelivered() const override { return Dedicated::undelivered() + waiting_.bytes(); }
  size_t held() const override { return Dedicated::held() + waiting_.held() + replies_.held(); }

  void save(OutletRecord& record) override;
  void restore(OutletRecord& record) override;

 protected:
  LinkPolicy dial_policy() const override;
  virtual void deliver(const Batch& replies) { client().take_replies(config(), replies); }

 private:
  void read_replies() override;
  Pause sink_blocked() override { return client().replies_blocked(config()); }
  void take_output(size_t received, const RunResult& result) override;

  FrameQueue waiting_;
  Flow replies_;
};

}  // namespace culvert
