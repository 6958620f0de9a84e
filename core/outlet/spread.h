#pragma once

#include "core/outlet/outlet.h"
#include "core/upstream/link_set.h"

namespace culvert {

// `mode: spread`: deals each message to a server, over links of this client's own, opened as they are needed.
// It is for clients that get replies, or whose links must carry their PROXY header. A `copy` in `connection` mode is
// the same with one link, since it must outlast its server.
class Spread final : public Outlet {
 public:
  Spread(OutletClient& client, const OutletConfig& its_config);

  ~Spread() override;

  void advance() override;
  void review() override;

  void take(const Batch& requests) override;
  Pause blocked() const override;
  bool awaits_server() const override;

  void finish(bool close_notify) override;
  bool has_replied() const override { return is_finished_ && links_.links().empty() && links_.queue().empty(); }
  void close(const CloseCause& cause, bool reset) override;

  size_t undelivered() const override { return links_.undelivered(); }
  size_t held() const override { return links_.held(); }

  Placement placement() const override { return {links_.mobility()}; }
  void save(OutletRecord& record) override { links_.save(record); }
  void restore(OutletRecord& record) override { links_.restore(record); }

 private:
  class SpreadLink;

  LinkPolicy link_policy();
  bool has_descriptor() const;
  void gather(const Batch& replies);
  void pass_on_gathered();
  void write();

  OutletClient& client_;
  LinkSet links_;
  FrameQueue gathered_;  // within a turn: the replies of several servers, for one write
  bool is_finished_ = false;
};

}  // namespace culvert
