#pragma once

#include <vector>

#include "core/outlet/destination.h"
#include "core/upstream/framed_link.h"

namespace culvert {

// `mode: spread`: deals each message to a server, over links of this client's own, opened as they are needed.
class Spread final : public Destination {
 public:
  explicit Spread(Connection& connection);
  ~Spread() override;

  void advance() override;
  void review() override;
  Pause blocked() const override;
  void take(const Batch& requests) override;
  const MessageKey* key() const override { return view_->key ? &*view_->key : nullptr; }
  void finish(bool close_notify) override;
  bool has_replied() const override { return is_finished_ && outlets_.empty() && waiting_.empty(); }
  size_t undelivered() const override;
  void close(bool reset) override;
  size_t held() const override;
  std::string name() const override { return view_->spec->name; }
  Mobility mobility() const override;
  void save(ConnectionRecord& record) override;
  void restore(ConnectionRecord& record) override;

 private:
  class Outlet;

  // One for each member of the view.
  struct WorkerSlot {
    Outlet* outlet = nullptr;
    TimePoint rests_until{};
  };

  WorkerSlot* seat_of(const Server& server);
  void seat_outlets();
  bool advance(Outlet& outlet);
  void lose(Outlet& outlet, std::string_view cause);
  void vacate(Outlet& outlet, const Server& server);
  size_t deal(const Batch& frames);
  bool may_open() const;
  Outlet* open(size_t member);
  void write();

  Connection& connection_;
  Upstream& upstream_;
  std::shared_ptr<const UpstreamView> view_;
  uint64_t source_key_;
  std::vector<WorkerSlot> seats_;
  std::vector<std::unique_ptr<Outlet>> outlets_;
  FrameQueue waiting_;   // no server can take these yet
  FrameQueue gathered_;  // within a turn: the replies of several servers, for one write
  bool is_finished_ = false;
};

}  // namespace culvert
