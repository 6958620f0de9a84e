#pragma once

#include "core/connection/client.h"
#include "core/connection/outlet_set.h"
#include "core/stream/flow.h"

namespace culvert {

// A connection's data path: requests from the client through the route's pipeline to its outlets, and replies back. It
// runs as a part of the OutletClient that owns the client's channel, and tells that when the connection must end.
class Relay {
 public:
  explicit Relay(Client& client) : client_(client) {}
  ~Relay();

  // `received` is what the client sent before it had a route.
  void start(std::shared_ptr<const Route> route, Buffer received = {});
  const std::shared_ptr<const Route>& route() const { return route_; }  // null until then

  // One step in each direction, and then the ends of those that are over.
  void advance();
  void flush();
  void review();

  // Its route may have a new RouteChange, which holds for every message from now on. Returns whether it needs a run.
  bool take_reload();
  bool is_finishing_old_steps() const;  // for a held message, which is all that puts the switch off
  std::string_view why_stale() const;   // empty unless it cannot follow that change

  // For the outlets.
  void take_replies(const OutletConfig& from, const Batch& replies);
  void read_replies(Channel& server);
  Pause replies_blocked(const OutletConfig& from) const;
  size_t unread_replies() const;

  // Reads no more in this direction. What has been passed on is still delivered.
  void stop(Direction direction) { flows_[direction].stop(); }
  // Tells the outlets that the requests, which were stopped between two messages, have ended.
  void finish_requests();
  void close(const CloseCause& cause, bool reset);

  const Flow& flow(Direction direction) const { return flows_[direction]; }
  const Traffic& traffic(Direction direction) const { return traffic_[direction]; }
  const OutletSet& outlets() const { return outlets_; }
  size_t held() const { return flows_[Direction::request].held() + flows_[Direction::reply].held() + outlets_.held(); }

  // Whether both directions have ended in order, with everything handed to the kernel, and how.
  bool is_complete() const;
  CloseCause completion() const;
  bool resets_client() const { return resets_client_; }  // a step has asked for that in place of a FIN
  bool is_owed_replies() const;                          // as far as that can be known

  void save(ConnectionRecord& record);
  void restore(ConnectionRecord& record);

 private:
  class Sink;

  OutletClient& owner() const { return static_cast<OutletClient&>(client_.channel.actor()); }
  ListenerStats::PerWorker& stats() const { return route_->listener->stats().of(owner().context.worker); }
  bool has_session() const { return !route_->outlets.empty() && route_->outlets.front().spec.has_sessions; }
  Outlet& outlet(uint32_t index) { return outlets_.get(owner(), route_->outlets[index]); }

  const RouteChange* change() const;
  void note_change();
  void set_stale(bool is_stale);
  bool follow();  // says whether it could yet
  bool awaits_replies(const RouteChange& change) const;
  void switch_route(const RouteChange& change);
  bool awaits_new_steps(Direction way) const { return way == Direction::request ? requests_wait_ : replies_wait_; }
  bool is_sequenced(const OutletConfig& from) const;

  void open();
  void open_first_outlets();
  void notify(Direction direction, const StreamEvent& event);
  void run_timers();
  void send_requests(const RunResult& result);
  void send_to_session(const RunResult& result);
  void translate_replies(const OutletConfig& from, Bytes replies);
  void accept_replies(const OutletConfig& from, const Batch& replies);
  void sequence_replies(const OutletConfig& from, const Batch& replies);
  void pass_replies(const Batch& replies, std::optional<TimePoint> arrived = {});
  void send_own_replies(const Batch& replies);
  void release_replies();
  void end_replies();
  bool is_frame_overdue(Direction direction, Duration limit);
  void expire_part();
  void check_frame_timeout(Direction direction);
  void refuse_frame(Direction direction, const BadFrame& frame);
  void close_early(Direction direction, CloseCause cause);
  void count_steps(Direction direction, const RunResult& result);
  void count_bytes(Direction direction, size_t bytes);
  void count_messages(Direction direction, const Batch& batch);

  Client& client_;
  std::shared_ptr<const Route> route_;
  ByDirection<Flow> flows_;
  ByDirection<Traffic> traffic_{};
  OutletSet outlets_;
  ByDirection<bool> has_unsent_keep_alive_{};
  bool server_ended_first_ : 1 = false;
  bool server_truncated_ : 1 = false;
  bool resets_client_ : 1 = false;
  bool may_follow_ : 1 = false;  // its route has a change with no obstacle
  bool is_stale_ : 1 = false;
  bool requests_wait_ : 1 = false;  // for that change
  bool replies_wait_ : 1 = false;
};

}  // namespace culvert
