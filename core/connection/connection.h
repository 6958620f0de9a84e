#pragma once

#include <memory>

#include "core/connection/client_handshake.h"
#include "core/connection/closing.h"
#include "core/connection/idle_timer.h"
#include "core/connection/relay.h"

namespace culvert {

// A socket that the boss has accepted.
struct AcceptedSocket {
  uint64_t id = 0;
  Descriptor socket;
  Endpoint client;
  std::shared_ptr<const Frontend> frontend;
  Admission admission;
};

// One client, from its accept to its close, on one worker. It is plain data: suspend() writes it to a record, from
// which any worker of any process can go on. It deletes itself when it has closed. docs/architecture.md has the table
// of the ways in which it does.
class Connection final : public OutletClient {
 public:
  enum class State : uint8_t { handshaking, relaying, closing };

  static Connection& accept(WorkerContext& context, AcceptedSocket accepted);
  // `frontend` is for a record that is still in its handshake. It is null if the listener is gone.
  static Connection& resume(WorkerContext& context, ConnectionRecord record,
                            const std::shared_ptr<const Frontend>& frontend);
  // Leaves the connection empty, and fit only to be deleted.
  ConnectionRecord suspend();
  ~Connection() override;

  void run() override;
  void recover(const std::exception& error) override;
  void review() override { relay_.review(); }
  // A reload has given the earlier routes their changes.
  void take_reload(const Frontends& frontends);
  size_t held() const;
  Holding holding() const override { return Holding::of_client(held()); }
  void shed() override;
  void terminate() override;

  ConnectionInfo info() const;
  const OutletSet& outlets() const { return relay_.outlets(); }
  Mobility mobility() const;

  Origin origin(const Upstream& upstream) const override;
  void take_replies(const OutletConfig& from, const Batch& replies) override;
  void read_replies(Channel& server) override { relay_.read_replies(server); }
  bool wants_replies() const override { return !relay_.flow(Direction::reply).over(); }
  Pause replies_blocked(const OutletConfig& from) const override { return relay_.replies_blocked(from); }
  bool has_hung_up() const override {
    return client_.channel.has_hung_up() || client_.channel.input() != InputState::open;
  }
  size_t unread_replies() const override { return relay_.unread_replies(); }
  void abort(CloseCause cause) override;
  void close_after_replies(CloseCause cause, bool reset) override;
  Mobility own_mobility() const override;

 private:
  Connection(WorkerContext& home, uint64_t its_id, TimePoint its_start, ChannelRecord channel, Admission admission);

  ListenerCounters& counters() const { return client_.admission.listener().stats().of(context.worker).counters; }

  void shake_hands();
  void start_relaying(std::shared_ptr<const Route> route, Buffer received);
  void relay();
  void check_client();
  void check_peers();
  void wind_down();
  void move_home();
  bool can_move_while_closing() const;
  void begin_closing(CloseCause cause, bool reset, Duration stall_timeout);
  void end(const CloseCause& cause, bool reset);

  Client client_;
  [[no_unique_address]] Relay relay_{client_};
  State state_ = State::handshaking;
  TimePoint check_peers_at_ = kNever;

  // Few connections have these, or not for long.
  std::unique_ptr<ClientHandshake> handshake_;
  std::unique_ptr<IdleTimer> idle_timer_;
  std::unique_ptr<Closing> closing_;
};

}  // namespace culvert
