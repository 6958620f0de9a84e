#pragma once

#include "core/outlet/destination.h"
#include "core/upstream/dialer.h"

namespace culvert {

// `mode: connection`: one link, for this client alone.
class Dedicated final : public Destination {
 public:
  explicit Dedicated(Connection& connection);

  void advance() override;
  void review() override;
  Pause blocked() const override;
  void take(const Batch& requests) override { link_.channel.send(requests.wire); }
  Channel* splice_target() override { return &link_.channel; }
  void finish(bool close_notify) override;
  void flush() override;
  bool has_replied() const override { return false; }  // the connection's own flow sees the end
  bool has_delivered() const override { return link_.channel.backlog() == 0 && !link_.channel.failed(); }
  size_t undelivered() const override { return link_.channel.undelivered(); }
  void close(bool reset) override { link_.close(reset); }
  size_t held() const override { return link_.channel.held(); }
  std::string name() const override;
  Mobility mobility() const override { return link_.mobility(); }
  void save(ConnectionRecord& record) override;
  void restore(ConnectionRecord& record) override;

 private:
  Connection& connection() const;
  void connect();
  void keep_alive_when_due();

  Link link_;
  std::unique_ptr<Dialer> dialer_;
};

}  // namespace culvert
