#pragma once

#include "core/outlet/outlet.h"
#include "core/upstream/link_set.h"

namespace culvert {

// `mode: connection`: one socket, for this client alone, which never changes server. It has a LinkSet only until it has
// connected, so that an idle client costs little.
class Dedicated : public Outlet {
 public:
  Dedicated(OutletClient& client, const OutletConfig& its_config) : Outlet(its_config), channel_(client) {}
  ~Dedicated() override;

  void advance() override;
  void flush() override;
  void review() override;
  void follow(const OutletConfig& next) override;
  bool is_tied_to_server() const override { return is_connected(); }

  void take(const Batch& requests) override;
  Pause blocked() const override;
  bool awaits_server() const override { return dialler() && dialler()->is_in_line(); }
  Channel* channel() override { return &channel_; }
  void note_spliced(size_t bytes) override { count_sent(bytes, 0); }
  void note_read(size_t replies) override;

  void finish(bool close_notify) override;
  bool has_replied() const override { return false; }  // the client's own flow sees the end
  void close(const CloseCause& cause, bool reset) override;
  TimePoint check_peer() override;

  size_t undelivered() const override { return channel_.undelivered(); }
  size_t held() const override { return channel_.held(); }
  std::string name() const override;

  Placement placement() const override;
  void save(OutletRecord& record) override;
  void restore(OutletRecord& record) override;

 protected:
  OutletClient& client() const { return static_cast<OutletClient&>(channel_.actor()); }
  bool is_connected() const { return static_cast<bool>(server_); }
  virtual LinkPolicy dial_policy() const;
  virtual void give_up(CloseCause cause) { client().abort(std::move(cause)); }  // no server took the connection
  virtual void read_replies() { client().read_replies(channel_); }

  Channel channel_;

 private:
  LinkSet* dialler() const { return is_connected() ? nullptr : dialler_.get(); }
  void make_dialler();
  void drop_dialler();
  void connect();
  void set_server(ServerRef server);
  void count_sent(size_t bytes, size_t messages);
  void keep_alive_when_due();

  ServerRef server_;  // is set once, and never cleared
  // These share their memory, so that an idle client costs no more for being timed.
  union {
    std::unique_ptr<LinkSet> dialler_{};  // until it is connected, so use it only by the functions above
    ReplyTimer reply_timer_;              // from then on
  };
};

}  // namespace culvert
