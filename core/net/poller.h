#pragma once

#include "core/net/network.h"
#include "core/net/pipe_pool.h"

namespace culvert {

// The real Network: one edge-triggered epoll set. It is for one worker's thread, except for interrupt().
class Poller final : public Network {
 public:
  explicit Poller(Scheduler& scheduler);

  // Sleeps until an event, an interrupt or the scheduler's next turn, and never past `limit`, though an earlier call's
  // limit may also end it. Then it sets the scheduler's time, wakes the sockets' owners and returns how many it woke.
  // No task runs in here, so no event can outlive its socket.
  size_t wait(TimePoint limit);
  // Ends the present wait(), or else the next one.
  void interrupt();

  // The epoll set itself, which is readable while it has events.
  int descriptor() const { return epoll_.get(); }
  // The set has never held more sockets than this.
  size_t size_bound() const { return highest_socket_ + 1; }

  int connect(const SocketAddress& address, const std::optional<IpAddress>& source, Readiness& readiness) override;
  int socket_pair(std::array<Descriptor, 2>& ends) override;
  int watch(int socket, Readiness& readiness, bool writes) override;
  void rewatch(int socket, Readiness& readiness, bool writes) override;
  void redirect(int socket, Readiness& readiness) override;
  void unwatch(int socket) override;
  ssize_t read(int socket, MutableBytes into) override;
  ssize_t read_unix(Readiness& readiness, MutableBytes into) override;
  ssize_t write(int socket, Bytes bytes, bool is_last) override;
  bool end_writing(int socket) override;
  void end_reading(int socket) override;
  void close(int socket, bool reset) override;
  void reset_on_close(int socket, bool resets) override;
  int take_error(int socket) override;
  size_t unacknowledged(int socket) override;
  SendState send_state(int socket) override;
  void limit_unsent(int socket, size_t bytes) override;
  size_t unread(int socket) override;
  Endpoint local_endpoint(int socket) override;
  void keep_alive(int socket, Duration silence) override;
  Pipe* borrow_pipe() override;
  void return_pipe(Pipe* pipe) override;
  ssize_t fill_pipe(Pipe& pipe, int socket) override;
  ssize_t drain_pipe(Pipe& pipe, int socket) override;
  ssize_t read_pipe(Pipe& pipe, MutableBytes into) override;

 private:
  // Closes the idle pipes once none has been given back for a while.
  struct PipeCloser final : Task {
    explicit PipeCloser(Poller& its_poller) : poller(its_poller) {}
    void run() override;
    void recover(const std::exception& /*error*/) override {}

    Poller& poller;
    TimePoint due;
  };

  int control(int operation, int socket, Readiness& readiness, bool writes);
  void forget(int socket);
  int timeout_for(TimePoint limit);
  void set_alarm(TimePoint when);

  Scheduler& scheduler_;
  Descriptor epoll_;
  Descriptor interrupter_;
  Descriptor alarm_;
  TimePoint alarm_at_;
  int highest_socket_ = 0;
  std::vector<int> just_connected_;
  PipePool pipes_;
  PipeCloser pipe_closer_{*this};
};

}  // namespace culvert
