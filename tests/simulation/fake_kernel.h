#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/net/network.h"
#include "tests/simulation/random.h"

namespace culvert::sim {

// TCP as Linux does it, as far as a proxy can tell: bounded queues, windows, delayed ACKs, half-close, resets that lose
// unsent bytes, peers that vanish, and edge-triggered events. Segments arrive only when carry() says so.
//
// One race is left out. A socket that has sent its FIN acknowledges at once, so its reset cannot overtake the ACK for
// bytes that it has read. A sender could not tell those from bytes that came too late.
class FakeKernel {
 public:
  enum class Port : uint8_t { refusing, listening, silent };

  // Far above any real descriptor, so that a Descriptor that closes one does no harm and the leak shows.
  static constexpr int kFirstSocket = 1 << 30;
  static constexpr Duration kProbeTime = 30s;  // from keep-alive's first probe until it gives up

  explicit FakeKernel(const TimePoint& clock) : now_(clock) {}

  size_t queue_size = 256 * kKiB;  // of each direction, at each end; the largest window is half of it
  size_t spare_pairs = SIZE_MAX;
  std::function<void()> after_next_poll;

  // By the service.
  size_t write_calls = 0;
  size_t spliced = 0;
  size_t late_relay_resets = 0;  // of a Unix pair whose other end had closed already

  void set_port(const std::string& address, Port state) { ports_[address].state = state; }
  Port port(const std::string& address) { return ports_[address].state; }
  std::optional<int> accept(const std::string& address);
  int connect(const std::string& address);
  std::pair<int, int> socket_pair();
  std::pair<int, int> unix_pair();  // whose bytes and ends arrive at once

  ssize_t read(int fd, MutableBytes into);
  ssize_t write(int fd, Bytes bytes);
  bool end_writing(int fd);
  void end_reading(int fd);  // of a Unix pair
  void close(int fd, bool reset);
  void vanish(int fd);  // closes it, and its peer never hears of it again
  int take_error(int fd) { return std::exchange(at(fd).error, 0); }
  SendState send_state(int fd);
  size_t unread(int fd) { return at(fd).received.size(); }
  bool has_fin(int fd) { return at(fd).peer_ended; }  // read or not
  void limit_unsent(int fd, size_t bytes) { at(fd).most_unsent = bytes; }
  void keep_alive(int fd, Duration silence) { at(fd).keepalive = silence; }

  void watch(int fd, const Scheduler* watcher, Readiness* readiness, bool writes);
  void redirect(int fd, Readiness& readiness) { at(fd).readiness = &readiness; }
  void poll(Scheduler& watcher);

  // Moves all that can move, or with `random` a part of it. Says whether anything could.
  bool carry(Random* random = nullptr);
  TimePoint next_timeout() const;

  uint64_t trace() const { return trace_; }  // a hash of every connect, write and close
  size_t open_sockets() const;
  size_t most_open_to(const std::string& address) { return ports_[address].most_open; }
  bool was_cut_off(int fd) const;      // its peer reset it, or closed with bytes unacknowledged
  bool is_orphaned(int fd);            // its peer has closed with no reset
  Duration longest_unnoticed() const;  // for which a socket that still works has had a peer that vanished

 private:
  struct Socket {
    size_t end_of_data() const { return written - (ends ? 1 : 0); }
    bool is_done() const { return ends && peer_ended && acknowledged == written; }
    bool is_deserted() const { return !dead && !closed && peer && peer->vanished != kNever; }

    Socket* peer = nullptr;
    std::string dialled{};
    std::string sending{};  // written, and not yet arrived
    std::string received{};

    // Places in the outgoing stream, each at or before the one above. A FIN is its last byte.
    size_t written = 0;
    size_t transmitted = 0;
    size_t arrived = 0;
    size_t acknowledged = 0;
    size_t window = 0;  // as the last ACK gave it

    size_t most_unsent = SIZE_MAX;
    Duration keepalive = kOff;
    TimePoint vanished = kNever;
    int error = 0;
    bool is_unix = false;
    bool is_refused = false;  // a Unix socket whose peer reads no more
    bool connecting = false;
    bool closed = false;
    bool closed_in_order = false;
    bool left_early = false;
    bool dead = false;
    bool ends = false;    // a FIN follows `sending`
    bool resets = false;  // a reset is on its way to the peer, behind what was transmitted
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
  void join(Socket& one, Socket& other) const;
  void release(int fd);
  ssize_t write_unix(Socket& socket, Bytes bytes) const;
  static void close_unix(Socket& socket);
  void note(int fd, size_t value) { trace_ = (trace_ * 31 + fd) * 31 + value; }
  static void kill(Socket& socket, int error);
  static void queue_fin(Socket& socket);
  static void transmit(Socket& socket);
  static TimePoint timeout_of(const Socket& socket);
  size_t room_in(const Socket& socket) const;
  size_t window_of(const Socket& receiver) const;

  bool carry_from(Socket& socket, Random* random);
  bool finish_connect(Socket& socket);
  void deliver(Socket& socket, size_t size) const;
  void acknowledge(Socket& sender) const;

  const TimePoint& now_;
  std::deque<Socket> sockets_;
  std::vector<Socket*> in_use_;  // all but those that are closed at both ends
  std::map<std::string, Listening> ports_;
  uint64_t trace_ = 0;
};

}  // namespace culvert::sim
