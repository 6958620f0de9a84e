#include "tests/simulation/fake_kernel.h"

#include <algorithm>
#include <stdexcept>

#include "core/base/log.h"
#include "tests/simulation/allocations.h"

namespace culvert::sim {
namespace {

int number_of(int fd) { return fd - FakeKernel::kFirstSocket; }

}  // namespace

int FakeKernel::make_socket() {
  sockets_.emplace_back();
  return kFirstSocket + static_cast<int>(sockets_.size()) - 1;
}

FakeKernel::Socket& FakeKernel::at(int fd) {
  Socket& socket = sockets_.at(number_of(fd));
  if (socket.closed) throw std::logic_error("a closed socket was used");
  return socket;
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
  at(fd).dialled = address;
  at(fd).connecting = true;
  Listening& port = ports_[address];
  port.most_open = std::max(port.most_open, ++port.open);
  return fd;
}

std::pair<int, int> FakeKernel::socket_pair() {
  const std::pair ends{make_socket(), make_socket()};
  log::debug("socket {}: a client, accepted as socket {}", number_of(ends.first), number_of(ends.second));
  at(ends.first).peer = &at(ends.second);
  at(ends.second).peer = &at(ends.first);
  return ends;
}

ssize_t FakeKernel::read(int fd, MutableBytes into) {
  Socket& socket = at(fd);
  if (!socket.received.empty()) {
    const size_t size = socket.received.copy(into.data(), into.size());
    socket.received.erase(0, size);
    log::debug("socket {}: reads {} bytes", number_of(fd), size);
    return static_cast<ssize_t>(size);
  }
  if (socket.peer_ended) return 0;
  if (socket.error != 0) return -take_error(fd);
  return socket.dead ? 0 : -EAGAIN;
}

ssize_t FakeKernel::write(int fd, Bytes bytes) {
  Socket& socket = at(fd);
  if (socket.error != 0) return -take_error(fd);
  if (socket.dead || socket.ends) return -EPIPE;
  const size_t size = socket.connecting ? 0 : std::min(bytes.size(), queue_size - socket.sending.size());
  trace_ = (trace_ * 31 + fd) * 31 + bytes.size();
  if (size > 0) log::debug("socket {}: writes {} of {} bytes", number_of(fd), size, bytes.size());
  socket.sending += bytes.substr(0, size);
  socket.wants_room |= size < bytes.size();
  return size == 0 ? -EAGAIN : static_cast<ssize_t>(size);
}

bool FakeKernel::end_writing(int fd) {
  log::debug("socket {}: sends FIN", number_of(fd));
  at(fd).ends = true;
  at(fd).stirred = true;  // shutdown() makes Linux report the socket again
  return !at(fd).dead;
}

void FakeKernel::close(int fd, bool reset) {
  Socket& socket = at(fd);
  log::debug("socket {}: {}, with {} bytes unread and {} unsent", number_of(fd), reset ? "resets" : "closes",
             socket.received.size(), socket.sending.size());
  if (!socket.dialled.empty()) --ports_[socket.dialled].open;
  socket.closed = socket.ends = true;
  socket.readiness = nullptr;
  if (!reset && socket.received.empty() && !socket.connecting) return;
  const bool was_done = socket.peer && socket.peer_ended && socket.peer->peer_ended;
  socket.resets = socket.peer && !socket.dead && !was_done;
  kill(socket, 0);
}

void FakeKernel::kill(Socket& socket, int error) {
  if (std::exchange(socket.dead, true)) return;
  socket.error = error == ECONNRESET && socket.peer_ended ? EPIPE : error;
  socket.connecting = false;
  socket.sending.clear();
  socket.stirred = true;
}

void FakeKernel::watch(int fd, const Scheduler* watcher, Readiness* readiness, bool writes) {
  Socket& socket = at(fd);
  socket.watcher = watcher;
  socket.readiness = readiness;
  socket.watches_writes = writes;
  socket.stirred = true;
  socket.wants_room |= writes && socket.sending.size() == queue_size;
}

void FakeKernel::poll(Scheduler& watcher) {
  for (Socket& socket : sockets_) {
    if (!socket.readiness || socket.watcher != &watcher || !std::exchange(socket.stirred, false)) continue;
    const bool hung_up = socket.dead || socket.peer_ended;
    const bool readable = hung_up || !socket.received.empty();
    const bool writable =
        socket.dead || (socket.watches_writes && !socket.connecting && socket.sending.size() < queue_size);
    if (!readable && !writable) continue;
    socket.readiness->readable |= readable;
    socket.readiness->writable |= writable;
    socket.readiness->irregular |= hung_up;
    socket.readiness->faulted |= socket.error != 0;
    watcher.wake(*socket.readiness->owner);
  }
  if (after_next_poll) std::exchange(after_next_poll, nullptr)();
}

bool FakeKernel::carry(Random* random) {
  bool could = false;
  // A connect adds a socket, which no iterator would survive.
  for (size_t index = 0, count = sockets_.size(); index < count; ++index) {
    Socket& socket = sockets_[index];
    if (std::exchange(socket.resets, false)) {
      kill(*socket.peer, ECONNRESET);
      could = true;
    }
    if (socket.dead) continue;
    if (!socket.connecting) {
      could |= transmit(socket, random);
    } else if (!random || random->one_in(2)) {
      could |= finish_connect(socket);
    }
  }
  return could;
}

bool FakeKernel::finish_connect(Socket& socket) {
  Listening& port = ports_[socket.dialled];
  if (port.state == Port::silent) return false;
  if (port.state == Port::refusing) {
    kill(socket, ECONNREFUSED);
    return true;
  }
  port.backlog.push_back(make_socket());
  socket.peer = &sockets_.back();
  socket.peer->peer = &socket;
  socket.connecting = false;
  socket.stirred = true;
  return true;
}

bool FakeKernel::transmit(Socket& socket, Random* random) const {
  Socket& peer = *socket.peer;
  size_t size = std::min(socket.sending.size(), queue_size - peer.received.size());
  const bool can_end = socket.ends && socket.sending.empty() && !peer.peer_ended;
  if (size == 0 && !can_end) return false;
  if (random && random->one_in(3)) return true;
  if (size > 0 && (peer.closed || peer.dead)) {
    kill(peer, 0);
    kill(socket, ECONNRESET);
    return true;
  }
  if (random && size > 0 && random->one_in(2)) size = 1 + random->below(size);
  peer.received.append(socket.sending, 0, size);
  socket.sending.erase(0, size);
  peer.peer_ended = socket.ends && socket.sending.empty();
  peer.stirred = true;
  if (size > 0 && std::exchange(socket.wants_room, false)) socket.stirred = true;
  return true;
}

size_t FakeKernel::open_sockets() const { return std::ranges::count(sockets_, false, &Socket::closed); }

int FakeNetwork::connect(const SocketAddress& address, Readiness& readiness) {
  const AllocationScope scope(AllocationScope::ignored);
  const int socket = kernel_.connect(address.address().to_string());
  watch(socket, readiness, true);
  return socket;
}

int FakeNetwork::watch(int socket, Readiness& readiness, bool writes) {
  kernel_.watch(socket, &scheduler_, &readiness, writes);
  return 0;
}

ssize_t FakeNetwork::write(int socket, Bytes bytes, bool /*is_last*/) {
  const AllocationScope scope(AllocationScope::ignored);
  ++kernel_.write_calls;
  return kernel_.write(socket, bytes);
}

// There are few, so that the copying fallback runs too.
Pipe* FakeNetwork::borrow_pipe() {
  const AllocationScope scope(AllocationScope::ignored);
  if (pipes_lent_ == 2) return nullptr;
  ++pipes_lent_;
  return new FakePipe();
}

void FakeNetwork::return_pipe(Pipe* pipe) {
  --pipes_lent_;
  delete static_cast<FakePipe*>(pipe);
}

ssize_t FakeNetwork::fill_pipe(Pipe& pipe, int socket) {
  const AllocationScope scope(AllocationScope::ignored);
  std::string& bytes = static_cast<FakePipe&>(pipe).bytes;
  bytes.resize(48 * kKiB);
  const ssize_t result = kernel_.read(socket, bytes);
  pipe.size = std::max<ssize_t>(result, 0);
  bytes.resize(pipe.size);
  kernel_.spliced += pipe.size;
  return result;
}

ssize_t FakeNetwork::drain_pipe(Pipe& pipe, int socket) {
  const AllocationScope scope(AllocationScope::ignored);
  std::string& bytes = static_cast<FakePipe&>(pipe).bytes;
  ssize_t result = kernel_.write(socket, bytes);
  if (result == -ECONNRESET && bytes.size() > 1) result = 1;  // splice() reports a part, and the error is gone
  pipe.size = bytes.erase(0, std::max<ssize_t>(result, 0)).size();
  return result;
}

ssize_t FakeNetwork::read_pipe(Pipe& pipe, MutableBytes into) {
  std::string& bytes = static_cast<FakePipe&>(pipe).bytes;
  const size_t size = bytes.copy(into.data(), into.size());
  pipe.size = bytes.erase(0, size).size();
  return static_cast<ssize_t>(size);
}

}  // namespace culvert::sim
