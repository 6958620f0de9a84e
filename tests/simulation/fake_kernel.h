#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "core/net/network.h"
#include "tests/simulation/random.h"

namespace culvert::sim {

// TCP as Linux does it, as far as a proxy can tell: bounded queues, half-close, resets that lose unsent bytes, and
// edge-triggered events. Bytes move only when carry() says so.
class FakeKernel {
 public:
  enum class Port : uint8_t { refusing, listening, silent };

  // Far above any real descriptor, so that a Descriptor that closes one does no harm and the leak shows.
  static constexpr int kFirstSocket = 1 << 30;

  size_t queue_size = 256 * kKiB;  // of each direction, at each end
  std::function<void()> after_next_poll;

  // By the service.
  size_t write_calls = 0;
  size_t spliced = 0;

  void set_port(const std::string& address, Port state) { ports_[address].state = state; }
  std::optional<int> accept(const std::string& address);
  int connect(const std::string& address);
  std::pair<int, int> socket_pair();

  ssize_t read(int fd, MutableBytes into);
  ssize_t write(int fd, Bytes bytes);
  bool end_writing(int fd);
  void close(int fd, bool reset);
  int take_error(int fd) { return std::exchange(at(fd).error, 0); }
  size_t unacknowledged(int fd) { return at(fd).sending.size(); }

  size_t unread(int fd) { return at(fd).received.size(); }

  void watch(int fd, const Scheduler* watcher, Readiness* readiness, bool writes);
  void redirect(int fd, Readiness& readiness) { at(fd).readiness = &readiness; }
  void poll(Scheduler& watcher);

  // Moves all that can move, or with `random` a part of it. Says whether anything could.
  bool carry(Random* random = nullptr);

  uint64_t trace() const { return trace_; }  // a hash of the socket and size of every write
  size_t open_sockets() const;
  size_t most_open_to(const std::string& address) { return ports_[address].most_open; }

 private:
  struct Socket {
    Socket* peer = nullptr;
    std::string dialled{};
    std::string sending{};
    std::string received{};
    int error = 0;
    bool connecting = false;
    bool closed = false;
    bool dead = false;
    bool ends = false;    // a FIN follows `sending`
    bool resets = false;  // a reset is on its way to the peer
    bool peer_ended = false;
    bool wants_room = false;
    bool stirred = false;
    bool watches_writes = false;
    const Scheduler* watcher = nullptr;
    Readiness* readiness = nullptr;
  };
  struct Listening {
    Port state = Port::refusing;
    std::deque<int> backlog{};
    size_t open = 0;
    size_t most_open = 0;
  };

  int make_socket();
  Socket& at(int fd);
  static void kill(Socket& socket, int error);
  bool finish_connect(Socket& socket);
  bool transmit(Socket& socket, Random* random) const;

  std::deque<Socket> sockets_;
  std::map<std::string, Listening> ports_;
  uint64_t trace_ = 0;
};

// One worker's view of a FakeKernel. What it allocates stands for the kernel's memory, and so is not counted.
class FakeNetwork final : public Network {
 public:
  FakeNetwork(FakeKernel& kernel, Scheduler& scheduler) : kernel_(kernel), scheduler_(scheduler) {}

  int connect(const SocketAddress& address, Readiness& readiness) override;
  int watch(int socket, Readiness& readiness, bool writes) override;
  void rewatch(int socket, Readiness& readiness, bool writes) override { watch(socket, readiness, writes); }
  void redirect(int socket, Readiness& readiness) override { kernel_.redirect(socket, readiness); }
  void unwatch(int socket) override { kernel_.watch(socket, nullptr, nullptr, false); }
  ssize_t read(int socket, MutableBytes into) override { return kernel_.read(socket, into); }
  ssize_t write(int socket, Bytes bytes, bool is_last) override;
  bool end_writing(int socket) override { return kernel_.end_writing(socket); }
  void close(int socket, bool reset) override { kernel_.close(socket, reset); }
  int take_error(int socket) override { return kernel_.take_error(socket); }
  size_t unacknowledged(int socket) override { return kernel_.unacknowledged(socket); }
  SendState send_state(int socket) override {
    return {unacknowledged(socket), unacknowledged(socket), kernel_.queue_size};
  }
  void limit_unsent(int /*socket*/, size_t /*bytes*/) override {}
  size_t unread(int socket) override { return kernel_.unread(socket); }
  Endpoint local_endpoint(int /*socket*/) override { return {*IpAddress::parse("127.0.0.1"), 9000}; }
  void keep_alive(int /*socket*/, Duration /*silence*/) override {}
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
};

}  // namespace culvert::sim
