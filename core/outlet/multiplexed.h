#pragma once

#include "core/outlet/destination.h"
#include "core/outlet/matcher.h"
#include "core/stream/frame_queue.h"

namespace culvert {

class SharedLink;

// `mode: multiplex`: one client's share of a Pool.
class Multiplexed final : public Destination, public Requester {
 public:
  explicit Multiplexed(Connection& connection);
  ~Multiplexed() override;

  void advance() override;
  void review() override;
  Pause blocked() const override;
  void take(const Batch& requests) override;
  void finish(bool /*close_notify*/) override { is_finished_ = true; }
  bool has_replied() const override { return is_finished_ && in_flight_ == 0 && waiting_.empty(); }
  size_t undelivered() const override { return waiting_.bytes(); }
  size_t held() const override { return waiting_.held(); }
  std::string name() const override;
  std::optional<size_t> better_worker() const override;
  Mobility mobility() const override;
  void save(ConnectionRecord& record) override { record.waiting = waiting_.save(); }
  void restore(ConnectionRecord& record) override;

  Connection& connection() const { return connection_; }
  bool is_pinned() const { return is_pinned_; }  // it can never move to another process

  // For the pool: whether any waiting request went.
  bool send_waiting();
  bool is_waiting() const { return !waiting_.empty(); }
  bool is_behind() const;  // with reading its replies, so it may not ask for more
  uint64_t hash() const { return key_; }
  bool is_aboard() const { return link_ != nullptr; }

  // For its link.
  void board(SharedLink& link, size_t requests);
  void alight();
  void answer(const Batch& replies);
  void fail(CloseCause ending);

  ListHook in_queue;  // the pool's
  ListHook on_link;

 private:
  size_t send(const Batch& requests);

  Connection& connection_;
  Pool& pool_;
  SharedLink* link_ = nullptr;  // while it has requests in flight; one-way, while the link takes them
  uint64_t key_;
  FrameQueue waiting_;
  TimePoint waiting_since_{};
  uint32_t in_flight_ = 0;
  bool is_finished_ = false;
  bool is_pinned_;
};

}  // namespace culvert
