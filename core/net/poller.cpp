#include "core/net/poller.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <array>
#include <system_error>

#include "core/net/socket_options.h"
#include "core/net/tcp_info.h"
#include "core/net/watch_table.h"

namespace culvert {
namespace {

constexpr int kEventsPerTurn = 512;
constexpr Duration kLongestSleep = 1h;
constexpr Duration kIdlePipeLife = 1s;

template <class Result>
Result or_errno(Result result) {
  return result < 0 ? -errno : result;
}

int checked(int result) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), "cannot start a worker");
  return result;
}

// EADDRNOTAVAIL means that no port is free, or that no local address fits, as on a host without IPv6. Connecting a
// datagram socket sends nothing, and tells the two apart.
bool lacks_source_for(const SocketAddress& address) {
  const Descriptor probe(::socket(address.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return probe && ::connect(probe.get(), address.get(), address.size) != 0 && errno != EAGAIN;
}

ssize_t taken_from(Pipe& pipe, ssize_t result) {
  if (result > 0) pipe.size -= result;
  return or_errno(result);
}

}  // namespace

Poller::Poller(Scheduler& scheduler)
    : scheduler_(scheduler),
      epoll_(checked(epoll_create1(EPOLL_CLOEXEC))),
      interrupter_(checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))),
      alarm_(checked(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK))) {
  // Each write or expiry is a new edge, so the counters are never read.
  epoll_event event{.events = EPOLLIN | EPOLLET, .data = {.u64 = watch_table::kNoToken}};
  for (const int source : {interrupter_.get(), alarm_.get()}) {
    checked(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, source, &event));
  }
  scheduler_.set_now(Clock::now());
}

// A timeout makes the kernel start and cancel a timer for each sleep. An alarm that is left to ring early does not.
int Poller::timeout_for(TimePoint limit) {
  const TimePoint now = scheduler_.now();
  const TimePoint turn = scheduler_.next_turn();
  if (std::min(limit, turn) <= now) return 0;
  if (alarm_at_ <= now || limit < alarm_at_) set_alarm(limit);
  if (turn >= alarm_at_) return -1;
  const Duration wait = std::clamp(turn - Clock::now(), Duration::zero(), kLongestSleep);
  return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(wait).count());
}

void Poller::set_alarm(TimePoint when) {
  alarm_at_ = when;
  const Duration time = when.time_since_epoch();
  const itimerspec setting{.it_value = {.tv_sec = time / 1s, .tv_nsec = time % 1s / 1ns}};
  timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

size_t Poller::wait(TimePoint limit) {
  // These had their turn and wrote nothing. A server that speaks first must not wait for the handshake's end.
  for (const int socket : just_connected_) set_holds_ack(socket, false);
  just_connected_.clear();

  std::array<epoll_event, kEventsPerTurn> events;
  const int count = epoll_wait(epoll_.get(), events.data(), kEventsPerTurn, timeout_for(limit));
  scheduler_.set_now(Clock::now());
  size_t woken = 0;
  for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
    Readiness* readiness = watch_table::find(event.data.u64);
    if (!readiness) continue;
    if (event.events & ~EPOLLOUT) readiness->readable = true;
    if (event.events & (EPOLLOUT | EPOLLHUP | EPOLLERR)) readiness->writable = true;
    if (event.events & ~(EPOLLIN | EPOLLOUT | EPOLLPRI)) readiness->irregular = true;
    if (event.events & EPOLLPRI) readiness->stops_short = true;
    if (event.events & EPOLLERR) readiness->faulted = true;
    if (readiness->holds_ack) just_connected_.push_back(readiness->socket);
    readiness->holds_ack = false;
    scheduler_.wake(*readiness->owner);
    ++woken;
  }
  return woken;
}

void Poller::interrupt() { eventfd_write(interrupter_.get(), 1); }

int Poller::connect(const SocketAddress& address, const std::optional<IpAddress>& source, Readiness& readiness) {
  Descriptor socket(::socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket) return -errno;
  readiness.holds_ack = address.family() != AF_UNIX;
  if (readiness.holds_ack) {
    set_no_delay(socket.get());
    set_urgent_inline(socket.get());  // at the first urgent byte, a second could already have displaced it
    set_holds_ack(socket.get(), true);
  }
  if (source) {
    set_binds_no_port(socket.get());
    const SocketAddress local(Address::of({*source, 0}));
    if (::bind(socket.get(), local.get(), local.size) != 0) return errno == EADDRNOTAVAIL ? -kUnknownSource : -errno;
  }
  if (::connect(socket.get(), address.get(), address.size) != 0 && errno != EINPROGRESS) {
    const int error = errno;
    return error == EADDRNOTAVAIL && lacks_source_for(address) ? -ENETUNREACH : -error;
  }
  const int watched = watch(socket.get(), readiness, true);
  return watched < 0 ? watched : socket.release();
}

int Poller::socket_pair(std::array<Descriptor, 2>& ends) {
  std::array<int, 2> pair{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair.data()) != 0) return -errno;
  ends = {Descriptor(pair[0]), Descriptor(pair[1])};
  return 0;
}

int Poller::control(int operation, int socket, Readiness& readiness, bool writes) {
  epoll_event event{.events = EPOLLIN | EPOLLPRI | EPOLLRDHUP | EPOLLET,
                    .data = {.u64 = watch_table::enter(socket, readiness)}};
  if (writes) event.events |= EPOLLOUT;
  return or_errno(epoll_ctl(epoll_.get(), operation, socket, &event));
}

int Poller::watch(int socket, Readiness& readiness, bool writes) {
  highest_socket_ = std::max(highest_socket_, socket);
  return control(EPOLL_CTL_ADD, socket, readiness, writes);
}

void Poller::rewatch(int socket, Readiness& readiness, bool writes) {
  control(EPOLL_CTL_MOD, socket, readiness, writes);
}

void Poller::redirect(int socket, Readiness& readiness) { watch_table::redirect(socket, readiness); }

void Poller::forget(int socket) {
  std::erase(just_connected_, socket);
  watch_table::revoke(socket);
}

void Poller::unwatch(int socket) {
  forget(socket);
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket, nullptr);
}

ssize_t Poller::read(int socket, MutableBytes into) { return or_errno(recv(socket, into.data(), into.size(), 0)); }

ssize_t Poller::read_unix(Readiness& readiness, MutableBytes into) {
  iovec room{.iov_base = into.data(), .iov_len = into.size()};
  msghdr message{.msg_iov = &room, .msg_iovlen = 1};
  const ssize_t size = or_errno(recvmsg(readiness.socket, &message, 0));
  if (size > 0 && (message.msg_flags & MSG_CTRUNC)) readiness.stops_short = true;
  return size;
}

ssize_t Poller::write(int socket, Bytes bytes, bool is_last) {
  const ssize_t result = or_errno(send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL | (is_last ? MSG_MORE : 0)));
  if (std::erase(just_connected_, socket) > 0) set_holds_ack(socket, false);
  return result;
}

bool Poller::end_writing(int socket) { return shutdown(socket, SHUT_WR) == 0; }

void Poller::end_reading(int socket) { shutdown(socket, SHUT_RD); }

void Poller::close(int socket, bool reset) {
  forget(socket);
  if (reset) set_reset_on_close(socket);
  ::close(socket);
}

void Poller::reset_on_close(int socket, bool resets) { set_reset_on_close(socket, resets); }

int Poller::take_error(int socket) {
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size);
  return error;
}

size_t Poller::unacknowledged(int socket) { return queued_bytes(socket, SIOCOUTQ); }

SendState Poller::send_state(int socket) { return send_state_of(socket); }

void Poller::limit_unsent(int socket, size_t bytes) { set_unsent_limit(socket, bytes); }

size_t Poller::unread(int socket) { return queued_bytes(socket, SIOCINQ); }

Endpoint Poller::local_endpoint(int socket) {
  SocketAddress address;
  getsockname(socket, address.get(), &address.size);
  return address.endpoint();
}

void Poller::keep_alive(int socket, Duration silence) { set_keep_alive(socket, silence); }

Pipe* Poller::borrow_pipe() { return pipes_.borrow(scheduler_.now()); }

void Poller::return_pipe(Pipe* pipe) {
  pipes_.give_back(pipe);
  pipe_closer_.due = scheduler_.now() + kIdlePipeLife;
  scheduler_.wake_at(pipe_closer_, pipe_closer_.due);
}

void Poller::PipeCloser::run() {
  if (poller.scheduler_.now() < due) return poller.scheduler_.wake_at(*this, due);
  poller.pipes_.close_idle();
}

ssize_t Poller::fill_pipe(Pipe& pipe, int socket) {
  const ssize_t moved = splice(socket, nullptr, pipe.write_end.get(), nullptr, PipePool::kCapacity, SPLICE_F_NONBLOCK);
  if (moved > 0) pipe.size += moved;
  return or_errno(moved);
}

ssize_t Poller::drain_pipe(Pipe& pipe, int socket) {
  return taken_from(pipe, splice(pipe.read_end.get(), nullptr, socket, nullptr, pipe.size, SPLICE_F_NONBLOCK));
}

ssize_t Poller::read_pipe(Pipe& pipe, MutableBytes into) {
  return taken_from(pipe, ::read(pipe.read_end.get(), into.data(), into.size()));
}

}  // namespace culvert
