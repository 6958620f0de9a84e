#pragma once

#include "core/net/network.h"
#include "core/net/pipe_pool.h"

namespace culvert {

// The real Network: one edge-triggered epoll set. For one worker's thread, except interrupt().
class Poller final : public Network {
 public:
  explicit Poller(Scheduler& scheduler);

  // Sleeps until an event, an interrupt or the scheduler's next turn, then wakes the owners and sets the time. No task
  // runs in here, so no event can outlive its socket.
  void wait(bool may_sleep);
  void interrupt();

  int connect(const SocketAddress& address, Readiness& readiness) override;
  int watch(int socket, Readiness& readiness, bool writes) override;
  void rewatch(int socket, Readiness& readiness, bool writes) override;
  void redirect(int socket, Readiness& readiness) override;
  void unwatch(int socket) override;
  ssize_t read(int socket, MutableBytes into) override;
  ssize_t write(int socket, Bytes bytes, bool is_last) override;
  void end_writing(int socket) override;
  void close(int socket, bool reset) override;
  int take_error(int socket) override;
  size_t unacknowledged(int socket) override;
  Endpoint local_endpoint(int socket) override;
  void keep_alive(int socket, Duration silence) override;
  Pipe* borrow_pipe() override;
  void return_pipe(Pipe* pipe) override;
  ssize_t fill_pipe(Pipe& pipe, int socket) override;
  ssize_t drain_pipe(Pipe& pipe, int socket) override;
  ssize_t read_pipe(Pipe& pipe, MutableBytes into) override;

 private:
  int control(int operation, int socket, Readiness& readiness, bool writes);
  void forget(int socket);
  int milliseconds_to_sleep() const;

  Scheduler& scheduler_;
  Descriptor epoll_;
  Descriptor interrupter_;
  std::vector<int> just_connected_;
  PipePool pipes_;
  TimePoint close_pipes_at_ = kNever;
};

}  // namespace culvert
