#pragma once

#include "core/outlet/outlet.h"
#include "core/stream/frame_queue.h"

namespace culvert {

class Pool;

// One client's use of a Pool. Messages that the pool cannot take yet wait here, and clients take turns.
class PooledOutlet : public Outlet {
 public:
  PooledOutlet(OutletClient& client, const OutletConfig& its_config, const Login& login = {});
  ~PooledOutlet() override;

  void advance() override;
  void review() override;

  void take(const Batch& messages) override;
  Pause blocked() const override;
  bool awaits_server() const override { return is_waiting() && !is_behind(); }
  void finish(bool /*close_notify*/) override { is_finished_ = true; }

  size_t undelivered() const override { return waiting_.bytes(); }
  size_t held() const override { return waiting_.held(); }

  Placement placement() const override;
  void save(OutletRecord& record) override { record.waiting = std::exchange(waiting_, {}).save(); }
  void restore(OutletRecord& record) override;

  OutletClient& client() const { return client_; }

  // For the pool.
  bool send_waiting();  // whether any message went
  bool is_waiting() const { return !waiting_.empty(); }
  virtual std::optional<size_t> next_member() const;  // that its next message waits for, under `hash`
  // The server gave this reply to the pool's login.
  virtual void refuse_login(const Server& /*server*/, Bytes /*reply*/) {}
  // With reading its replies, so it may not ask for more.
  bool is_behind() const { return client_.replies_blocked(config()) != Pause::none; }
  // It waits for something that is its own, so that another client may be luckier.
  virtual bool waits_alone() const { return false; }

  ListHook in_queue;  // the pool's

 protected:
  virtual size_t send(const Batch& messages) = 0;  // says how many the pool took
  virtual void time_out() = 0;                     // they have waited too long
  virtual bool has_server() const;                 // a link is open that they could use

  Pool& pool() const { return *pool_; }
  FrameQueue discard_waiting(LossReason reason);  // and returns them
  void report_waiting();                          // after any change of `waiting_`

  OutletClient& client_;
  const uint64_t key_;
  FrameQueue waiting_;
  bool is_finished_ = false;

 private:
  Pool* pool_;
  TimePoint waiting_since_{};
  TimePoint server_seen_{};  // last, in that wait
};

}  // namespace culvert
