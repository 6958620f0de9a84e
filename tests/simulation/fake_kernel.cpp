#include "tests/simulation/fake_kernel.h"

#include <algorithm>
#include <stdexcept>

#include "core/base/log.h"

namespace culvert::sim {
namespace {

int number_of(int fd) { return fd - FakeKernel::kFirstSocket; }

}  // namespace

int FakeKernel::make_socket() {
  in_use_.push_back(&sockets_.emplace_back());
  return kFirstSocket + static_cast<int>(sockets_.size()) - 1;
}

FakeKernel::Socket& FakeKernel::at(int fd) {
  Socket& socket = sockets_.at(number_of(fd));
  if (socket.closed) throw std::logic_error("a closed socket was used");
  return socket;
}

void FakeKernel::join(Socket& one, Socket& other) const {
  one.peer = &other;
  other.peer = &one;
  one.window = other.window = window_of(one);
}

std::optional<int> FakeKernel::accept(const std::string& address) {
  std::deque<int>& backlog = ports_[address].backlog;
  if (backlog.empty()) return std::nullopt;
  const int fd = backlog.front();
  backlog.pop_front();
  log::debug("socket {}: accepted at {}", number_of(fd), address);
  return fd;
}

int FakeKernel::connect(const std::string& address) {
  const int fd = make_socket();
  log::debug("socket {}: connects to {}", number_of(fd), address);
  note(fd, 0);
  at(fd).dialled = address;
  at(fd).connecting = true;
  Listening& port = ports_[address];
  port.most_open = std::max(port.most_open, ++port.open);
  return fd;
}

std::pair<int, int> FakeKernel::socket_pair() {
  const std::pair ends{make_socket(), make_socket()};
  log::debug("socket {}: a client, accepted as socket {}", number_of(ends.first), number_of(ends.second));
  join(at(ends.first), at(ends.second));
  return ends;
}

std::pair<int, int> FakeKernel::unix_pair() {
  const std::pair ends{make_socket(), make_socket()};
  log::debug("socket {}: a Unix pair with socket {}", number_of(ends.first), number_of(ends.second));
  join(at(ends.first), at(ends.second));
  at(ends.first).is_unix = at(ends.second).is_unix = true;
  return ends;
}

ssize_t FakeKernel::write_unix(Socket& socket, Bytes bytes) const {
  if (socket.ends || socket.is_refused) return -EPIPE;
  const size_t size = std::min(bytes.size(), room_in(socket));
  socket.peer->received += bytes.substr(0, size);
  socket.peer->stirred |= size > 0;
  socket.wants_room |= size < bytes.size();
  return size == 0 ? -EAGAIN : static_cast<ssize_t>(size);
}

void FakeKernel::end_reading(int fd) {
  Socket& socket = at(fd);
  socket.peer_ended = socket.stirred = socket.peer->is_refused = socket.peer->stirred = true;
}

void FakeKernel::close_unix(Socket& socket) {
  Socket& peer = *socket.peer;
  peer.peer_ended = peer.is_refused = peer.stirred = true;
  if (!socket.received.empty()) peer.error = ECONNRESET;
  socket.received.clear();
}

ssize_t FakeKernel::read(int fd, MutableBytes into) {
  Socket& socket = at(fd);
  if (!socket.received.empty()) {
    const size_t size = socket.received.copy(into.data(), into.size());
    socket.received.erase(0, size);
    if (socket.is_unix && std::exchange(socket.peer->wants_room, false)) socket.peer->stirred = true;
    log::debug("socket {}: reads {} bytes", number_of(fd), size);
    return static_cast<ssize_t>(size);
  }
  if (socket.is_unix && socket.error != 0) return -take_error(fd);
  if (socket.peer_ended) return 0;
  if (socket.error != 0) return -take_error(fd);
  return socket.dead ? 0 : -EAGAIN;
}

size_t FakeKernel::room_in(const Socket& socket) const {
  const auto left = [](size_t limit, size_t used) { return limit - std::min(limit, used); };
  if (socket.connecting) return 0;
  if (socket.is_unix) return left(queue_size, socket.peer->received.size());
  return std::min(left(queue_size, socket.written - socket.acknowledged),
                  left(socket.most_unsent, socket.written - socket.transmitted));
}

// Linux may hold twice what it has ever advertised.
size_t FakeKernel::window_of(const Socket& receiver) const {
  return std::min(queue_size - receiver.received.size(), (queue_size + 1) / 2);
}

ssize_t FakeKernel::write(int fd, Bytes bytes) {
  Socket& socket = at(fd);
  if (socket.is_unix) return write_unix(socket, bytes);
  if (socket.error != 0) return -take_error(fd);
  if (socket.dead || socket.ends) return -EPIPE;
  const size_t size = std::min(bytes.size(), room_in(socket));
  note(fd, bytes.size());
  if (size > 0) log::debug("socket {}: writes {} of {} bytes", number_of(fd), size, bytes.size());
  socket.sending += bytes.substr(0, size);
  socket.written += size;
  socket.wants_room |= size < bytes.size();
  transmit(socket);
  return size == 0 ? -EAGAIN : static_cast<ssize_t>(size);
}

void FakeKernel::transmit(Socket& socket) {
  const size_t edge = socket.acknowledged + socket.window;
  socket.transmitted = socket.end_of_data() <= edge ? socket.written : edge;
}

void FakeKernel::queue_fin(Socket& socket) {
  if (socket.dead || std::exchange(socket.ends, true)) return;
  ++socket.written;
  transmit(socket);
}

bool FakeKernel::end_writing(int fd) {
  log::debug("socket {}: sends FIN", number_of(fd));
  note(fd, 0);
  if (Socket& socket = at(fd); socket.is_unix) {
    socket.ends = socket.peer->peer_ended = socket.peer->stirred = true;
  } else {
    queue_fin(socket);
  }
  at(fd).stirred = true;  // shutdown() makes Linux report the socket again
  return !at(fd).dead;
}

SendState FakeKernel::send_state(int fd) {
  const Socket& socket = at(fd);
  const bool is_unanswered = socket.is_deserted() && socket.acknowledged < socket.written;
  return {.unacknowledged = socket.written - socket.acknowledged,
          .unsent = socket.written - socket.transmitted,
          .window = socket.window,
          .silence = is_unanswered ? now_ - socket.peer->vanished : Duration::zero()};
}

void FakeKernel::release(int fd) {
  Socket& socket = at(fd);
  note(fd, 0);
  if (!socket.dialled.empty()) --ports_[socket.dialled].open;
  socket.closed = true;
  socket.readiness = nullptr;
}

void FakeKernel::close(int fd, bool reset) {
  Socket& socket = at(fd);
  log::debug("socket {}: {}, with {} bytes unread, {} unacknowledged and {} unsent", number_of(fd),
             reset ? "resets" : "closes", socket.received.size(), socket.written - socket.acknowledged,
             socket.written - socket.transmitted);
  release(fd);
  if (socket.is_unix && reset && socket.peer->closed) ++late_relay_resets;
  if (socket.is_unix) return close_unix(socket);
  const bool seems_alive = !socket.dead || socket.error != 0;  // to an owner that has not taken the error
  socket.left_early = seems_alive && (reset || socket.acknowledged < socket.end_of_data());
  socket.closed_in_order = !reset && socket.received.empty() && !socket.connecting;
  if (socket.closed_in_order) return queue_fin(socket);
  const bool has_sent_all = socket.ends && socket.transmitted == socket.written;
  socket.resets = socket.peer && !socket.dead && !(socket.peer_ended && has_sent_all);
  if (socket.resets || socket.connecting) kill(socket, 0);
}

void FakeKernel::vanish(int fd) {
  Socket& socket = at(fd);
  log::debug("socket {}: vanishes, with {} bytes unread", number_of(fd), socket.received.size());
  release(fd);
  socket.vanished = now_;
  kill(socket, 0);
}

void FakeKernel::kill(Socket& socket, int error) {
  if (socket.is_done() || std::exchange(socket.dead, true)) return;
  socket.error = error == ECONNRESET && socket.peer_ended && !socket.ends ? EPIPE : error;
  socket.connecting = false;
  socket.stirred = true;
}

void FakeKernel::watch(int fd, const Scheduler* watcher, Readiness* readiness, bool writes) {
  Socket& socket = at(fd);
  socket.watcher = watcher;
  socket.readiness = readiness;
  socket.watches_writes = writes;
  socket.stirred = true;
  socket.wants_room |= writes && !socket.connecting && room_in(socket) == 0;
}

void FakeKernel::poll(Scheduler& watcher) {
  for (Socket* const socket : in_use_) {
    if (!socket->readiness || socket->watcher != &watcher || !std::exchange(socket->stirred, false)) continue;
    const bool hung_up = socket->dead || socket->peer_ended;
    const bool readable = hung_up || !socket->received.empty();
    const bool writable = socket->dead || (socket->watches_writes && room_in(*socket) > 0);
    if (!readable && !writable) continue;
    socket->readiness->readable |= readable;
    socket->readiness->writable |= writable;
    socket->readiness->irregular |= hung_up;
    socket->readiness->faulted |= socket->error != 0;
    watcher.wake(*socket->readiness->owner);
  }
  if (after_next_poll) std::exchange(after_next_poll, nullptr)();
}

bool FakeKernel::carry(Random* random) {
  std::erase_if(in_use_,
                [](const Socket* socket) { return socket->closed && (!socket->peer || socket->peer->closed); });
  bool could = false;
  // A connect adds a socket, which no iterator would survive.
  for (size_t index = 0, count = in_use_.size(); index < count; ++index) {
    Socket& socket = *in_use_[index];
    if (socket.connecting) {
      could |= (!random || random->one_in(2)) && finish_connect(socket);
    } else if (random) {
      could |= carry_from(socket, random);
    } else {
      while (carry_from(socket, nullptr)) could = true;
    }
  }
  return could;
}

bool FakeKernel::carry_from(Socket& socket, Random* random) {
  if (!socket.peer || socket.is_unix) return false;
  if (timeout_of(socket) <= now_) {
    kill(socket, ETIMEDOUT);
    return true;
  }
  Socket& peer = *socket.peer;
  if (peer.dead || peer.vanished != kNever || socket.vanished != kNever) return false;
  if (socket.dead && !socket.resets) return false;
  const size_t in_flight = socket.transmitted - socket.arrived;
  const bool awaits_ack = socket.acknowledged < socket.arrived || socket.window != window_of(peer);
  if (in_flight == 0 && !awaits_ack && !socket.resets) return false;
  if (random && random->one_in(4)) return true;

  if (in_flight > 0) {
    deliver(socket, random && random->one_in(3) ? 1 + random->below(in_flight) : in_flight);
  } else if (std::exchange(socket.resets, false)) {
    kill(peer, ECONNRESET);
  }
  if (!peer.dead && (!random || peer.ends || random->one_in(2))) acknowledge(socket);
  return true;
}

bool FakeKernel::finish_connect(Socket& socket) {
  Listening& port = ports_[socket.dialled];
  if (port.state == Port::silent) return false;
  if (port.state == Port::refusing) {
    kill(socket, ECONNREFUSED);
    return true;
  }
  port.backlog.push_back(make_socket());
  join(socket, sockets_.back());
  socket.connecting = false;
  socket.stirred = true;
  return true;
}

// Each segment carries an ACK.
void FakeKernel::deliver(Socket& socket, size_t size) const {
  Socket& peer = *socket.peer;
  if (peer.closed && !socket.sending.empty()) {
    peer.resets = true;
    return kill(peer, 0);
  }
  peer.received.append(socket.sending, 0, size);
  socket.sending.erase(0, size);
  socket.arrived += size;
  peer.peer_ended = socket.ends && socket.arrived == socket.written;
  peer.stirred = true;
  acknowledge(peer);
}

void FakeKernel::acknowledge(Socket& sender) const {
  if (sender.dead) return;
  sender.acknowledged = sender.arrived;
  sender.window = window_of(*sender.peer);
  transmit(sender);
  if (room_in(sender) > 0 && std::exchange(sender.wants_room, false)) sender.stirred = true;
  sender.stirred |= sender.is_done();
}

// Keep-alive probes only while nothing is outstanding. Retransmission would give up after a quarter of an hour.
TimePoint FakeKernel::timeout_of(const Socket& socket) {
  if (!socket.is_deserted() || socket.acknowledged < socket.written || socket.is_done()) return kNever;
  return after(socket.peer->vanished + kProbeTime, socket.keepalive);
}

TimePoint FakeKernel::next_timeout() const {
  TimePoint next = kNever;
  for (const Socket* socket : in_use_) next = std::min(next, timeout_of(*socket));
  return next;
}

bool FakeKernel::was_cut_off(int fd) const { return sockets_.at(number_of(fd)).peer->left_early; }

bool FakeKernel::is_orphaned(int fd) { return at(fd).peer->closed_in_order; }

Duration FakeKernel::longest_unnoticed() const {
  Duration longest{};
  for (const Socket* socket : in_use_) {
    if (socket->is_deserted() && !socket->is_done()) longest = std::max(longest, now_ - socket->peer->vanished);
  }
  return longest;
}

size_t FakeKernel::open_sockets() const { return std::ranges::count(sockets_, false, &Socket::closed); }

}  // namespace culvert::sim
