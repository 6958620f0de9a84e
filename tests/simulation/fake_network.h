#pragma once

#include "tests/simulation/fake_kernel.h"

namespace culvert::sim {

// One worker's view of a FakeKernel. What it allocates stands for the kernel's memory, and so is not counted.
class FakeNetwork final : public Network {
 public:
  FakeNetwork(FakeKernel& kernel, Scheduler& scheduler) : kernel_(kernel), scheduler_(scheduler) {}

  // A killed process runs no destructor, so from now on sockets only close, and as the kernel would close them.
  void crash() { has_crashed_ = true; }

  int connect(const SocketAddress& address, const std::optional<IpAddress>& source, Readiness& readiness) override;
  int socket_pair(std::array<Descriptor, 2>& ends) override;
  int watch(int socket, Readiness& readiness, bool writes) override;
  void rewatch(int socket, Readiness& readiness, bool writes) override { watch(socket, readiness, writes); }
  void redirect(int socket, Readiness& readiness) override { kernel_.redirect(socket, readiness); }
  void unwatch(int socket) override { kernel_.watch(socket, nullptr, nullptr, false); }
  ssize_t read(int socket, MutableBytes into) override { return kernel_.read(socket, into); }
  ssize_t write(int socket, Bytes bytes, bool is_last) override;
  bool end_writing(int socket) override { return kernel_.end_writing(socket); }
  void end_reading(int socket) override { kernel_.end_reading(socket); }
  void close(int socket, bool reset) override { kernel_.close(socket, reset && !has_crashed_); }
  void reset_on_close(int /*socket*/, bool /*resets*/) override {}
  int take_error(int socket) override { return kernel_.take_error(socket); }
  size_t unacknowledged(int socket) override { return send_state(socket).unacknowledged; }
  SendState send_state(int socket) override { return kernel_.send_state(socket); }
  void limit_unsent(int socket, size_t bytes) override { kernel_.limit_unsent(socket, bytes); }
  size_t unread(int socket) override { return kernel_.unread(socket); }
  Endpoint local_endpoint(int /*socket*/) override { return {*IpAddress::parse("127.0.0.1"), 9000}; }
  void keep_alive(int socket, Duration silence) override { kernel_.keep_alive(socket, silence); }
  Pipe* borrow_pipe() override;
  void return_pipe(Pipe* pipe) override;
  ssize_t fill_pipe(Pipe& pipe, int socket) override;
  ssize_t drain_pipe(Pipe& pipe, int socket) override;
  ssize_t read_pipe(Pipe& pipe, MutableBytes into) override;

 private:
  struct FakePipe : Pipe {
    std::string bytes;
  };

  FakeKernel& kernel_;
  Scheduler& scheduler_;
  size_t pipes_lent_ = 0;
  bool has_crashed_ = false;
};

}  // namespace culvert::sim
