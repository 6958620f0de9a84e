#pragma once

#include <memory>
#include <vector>

#include "core/connection/client_handshake.h"
#include "core/outlet/destination.h"
#include "core/outlet/mirror.h"
#include "core/stream/flow.h"
#include "core/upstream/dialer.h"

namespace culvert {

// A client and its Destination, from accept to close. Plain data: depart() writes it to a record, from which any
// worker of any process can go on. docs/architecture.md has the table of the ways in which it closes.
class Connection final : public Actor {
 public:
  // `record` needs no more than an id, a admission, a client and its socket.
  static Connection& accept(WorkerContext& context, ConnectionRecord record,
                            const std::shared_ptr<const Frontend>& frontend);
  // `frontend` is for a record with a handshake; null if the listener is gone.
  static Connection& resume(WorkerContext& context, ConnectionRecord record,
                            const std::shared_ptr<const Frontend>& frontend);
  ConnectionRecord depart();  // deletes the connection
  ~Connection() override;

  void run() override;
  void recover(const std::exception& error) override;
  void review() override;
  size_t held() const override;
  void shed() override;

  uint64_t id() const { return id_; }
  TimePoint started() const { return started_; }
  const Route& route() const { return *route_; }
  const std::shared_ptr<const Route>& shared_route() const { return route_; }
  Destination* destination() const { return destination_.get(); }
  Origin origin(const Upstream& upstream) const;
  ConnectionInfo info() const;

  bool is_encrypted() const;
  Mobility own_mobility() const;  // leaving its destination aside
  Mobility mobility() const;

  // These end it in its next run, so they are safe to call from anywhere on its worker.
  void abort(CloseCause ending);      // resets both sides at once
  void turn_away(CloseCause ending);  // closes once the client has the replies that have come

  // For its destination.
  void pump_replies(Channel& server);
  void take_replies(const Batch& replies);
  bool wants_replies() const { return !flow(Direction::reply).over(); }
  Pause replies_blocked() const;
  size_t unread_replies() const { return client_.backlog() + flow(Direction::reply).held(); }
  bool needs_attention() const { return closing_ || flow(Direction::reply).is_due(); }
  void server_failed(const Channel& server);
  std::string note_bad_frame(Direction direction, const BadFrame& frame);  // counts and describes it

 private:
  class Lane;
  struct Closing;
  struct Idleness;

  Connection(WorkerContext& home, ConnectionRecord& record);

  Flow& flow(Direction direction) { return flows_[static_cast<size_t>(direction)]; }
  const Flow& flow(Direction direction) const { return flows_[static_cast<size_t>(direction)]; }
  Listener::Share& share() const { return identity_.admission.listener().share(context.worker); }
  FlowCounters& counters(Direction direction) const { return share().counters.flows[static_cast<size_t>(direction)]; }
  void count_bytes(Direction direction, size_t bytes);

  void greet();
  void take_route(std::shared_ptr<const Route> route);
  void relay();
  bool is_complete() const;
  void check_frame_timeout(Direction direction);
  void check_idle_timeout();

  void begin_closing(CloseCause ending, bool reset, Duration patience);
  void client_failed();
  void refuse_frame(Direction direction, CloseCause ending);
  bool wind_down();
  void end(const CloseCause& ending, bool reset);

  uint64_t id_;
  TimePoint started_;
  Client identity_;
  std::shared_ptr<const Route> route_;
  Channel client_;
  std::array<Flow, 2> flows_;
  std::array<Traffic, 2> traffic_;
  std::unique_ptr<Destination> destination_;
  // Few connections have these, or not for long.
  std::unique_ptr<ClientHandshake> handshake_;
  std::unique_ptr<Closing> closing_;
  std::unique_ptr<Idleness> idleness_;
  std::unique_ptr<std::vector<MirrorFeed::Handle>> mirrors_;
  std::array<bool, 2> has_unsent_echo_{};
  bool server_ended_first_ = false;
  bool server_truncated_ = false;
};

// A connection that is ending early, and still delivering what it has.
struct Connection::Closing {
  CloseCause ending;
  bool reset = false;
  Duration patience{};  // with no progress
  TimePoint began{};
  TimePoint deadline{};
  TimePoint replies_until = kNever;
  std::array<uint64_t, 2> progress{};
};

// What the kernel still held for the peers at the last look.
struct Connection::Idleness {
  size_t undelivered = 0;
  TimePoint next_look{};
};

}  // namespace culvert
