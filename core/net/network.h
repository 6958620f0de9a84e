#pragma once

#include <sys/types.h>

#include <array>
#include <cerrno>
#include <optional>

#include "core/base/scheduler.h"
#include "core/net/address.h"
#include "core/net/descriptor.h"

namespace culvert {

// What is known of a watched socket. The Network sets flags and wakes the owner; the owner clears them.
struct Readiness {
  Task* owner = nullptr;
  int socket = -1;
  bool holds_ack : 1 = false;    // the Network's own
  bool stops_short : 1 = false;  // the peer sends urgent bytes or descriptors, and a read ends at each
  bool readable = false;
  bool writable = false;
  bool faulted = false;    // an error waits in take_error()
  bool irregular = false;  // an end or an error is queued, so a short read proves nothing
};

// A kernel buffer that carries bytes from one socket to another without a copy.
struct Pipe {
  Descriptor read_end;
  Descriptor write_end;
  size_t size = 0;
};

// What has become of the bytes that were written to a socket. A FIN that has been queued counts as one more byte. The
// two counts stay as they were once the connection has been reset. A Unix socket acknowledges all at once.
struct SendState {
  size_t unacknowledged = 0;
  size_t unsent = 0;   // the last so many of those, which have never been transmitted
  size_t window = 0;   // that the peer advertised last
  Duration silence{};  // since the peer's last segment, if it has left one of ours unanswered; otherwise zero
};

// The system calls that connections make, on non-blocking sockets. Each worker has its own, and tests script one. A
// negative result is an errno value.
class Network {
 public:
  virtual ~Network() = default;

  static constexpr int kUnknownSource = ENXIO;  // from connect(): `source` is no address of this machine

  // Returns the socket. The outcome comes as an event that sets `writable`.
  virtual int connect(const SocketAddress& address, const std::optional<IpAddress>& source, Readiness& readiness) = 0;

  virtual int socket_pair(std::array<Descriptor, 2>& ends) = 0;

  // Events are edges. A socket reports room to write only after a watch() or rewatch() with `writes`.
  virtual int watch(int socket, Readiness& readiness, bool writes) = 0;
  virtual void rewatch(int socket, Readiness& readiness, bool writes) = 0;
  virtual void redirect(int socket, Readiness& readiness) = 0;  // later events go there, with no system call
  virtual void unwatch(int socket) = 0;

  virtual ssize_t read(int socket, MutableBytes into) = 0;
  // As read(), but also sets `stops_short` if the peer has passed a descriptor, which is dropped.
  virtual ssize_t read_unix(Readiness& readiness, MutableBytes into) { return read(readiness.socket, into); }
  virtual ssize_t write(int socket, Bytes bytes,
                        bool is_last) = 0;   // the last bytes wait to share a packet with the FIN
  virtual bool end_writing(int socket) = 0;  // whether a FIN was queued, which it is not after a reset
  virtual void end_reading(int socket) = 0;  // of a socket pair: its peer can write no more
  virtual void close(int socket, bool reset) = 0;
  virtual void reset_on_close(int socket, bool resets) = 0;  // also when the kernel closes it for a dead process

  virtual int take_error(int socket) = 0;
  virtual size_t unacknowledged(int socket) = 0;
  virtual SendState send_state(int socket) = 0;
  virtual void limit_unsent(int socket, size_t bytes) = 0;  // past that, a write takes no more
  virtual size_t unread(int socket) = 0;
  virtual Endpoint local_endpoint(int socket) = 0;
  virtual void keep_alive(int socket, Duration silence) = 0;

  virtual Pipe* borrow_pipe() = 0;  // null when there is none to be had
  virtual void return_pipe(Pipe* pipe) = 0;
  virtual ssize_t fill_pipe(Pipe& pipe, int socket) = 0;
  virtual ssize_t drain_pipe(Pipe& pipe, int socket) = 0;
  virtual ssize_t read_pipe(Pipe& pipe, MutableBytes into) = 0;
};

}  // namespace culvert
