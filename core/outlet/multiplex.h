#pragma once

#include "core/outlet/matcher.h"
#include "core/outlet/outlet.h"
#include "core/stream/frame_queue.h"

namespace culvert {

class Pool;
class SharedLink;

// `mode: multiplex`: one client's use of a Pool.
class Multiplex final : public Outlet, public Requester {
 public:
  Multiplex(OutletClient& client, const OutletConfig& its_config);
  ~Multiplex() override;

  void advance() override;
  void review() override;

  void take(const Batch& requests) override;
  Pause blocked() const override;

  void finish(bool /*close_notify*/) override { is_finished_ = true; }
  bool has_replied() const override { return is_finished_ && in_flight_ == 0 && waiting_.empty(); }

  size_t undelivered() const override { return waiting_.bytes(); }
  size_t held() const override { return waiting_.held(); }

  Placement placement() const override;
  void save(OutletRecord& record) override { record.waiting = waiting_.save(); }
  void restore(OutletRecord& record) override;

  OutletClient& client() const { return client_; }
  bool never_migrates() const { return never_migrates_; }

  // For the pool.
  bool send_waiting();  // whether any request went
  bool is_waiting() const { return !waiting_.empty(); }
  bool is_behind() const;  // with reading its replies, so it may not ask for more
  bool is_attached() const { return link_ != nullptr; }
  bool is_held_back() const;  // from the links, so that it can migrate without one
  uint64_t key() const { return key_; }

  // For its link.
  void attach(SharedLink& link, size_t requests);
  void detach();
  void answer(const Batch& replies);
  void fail(CloseCause cause);

  ListHook in_queue;  // the pool's
  ListHook on_link;

 private:
  size_t send(const Batch& requests);
  bool migrates_with_link() const;

  OutletClient& client_;
  Pool& pool_;
  SharedLink* link_ = nullptr;  // while it has requests in flight; one-way, while the link takes them
  uint64_t key_;
  FrameQueue waiting_;
  TimePoint waiting_since_{};
  uint32_t in_flight_ = 0;
  bool is_finished_ = false;
  bool never_migrates_;
};

}  // namespace culvert
