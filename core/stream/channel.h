#pragma once

#include <memory>
#include <optional>

#include "core/migration/records.h"
#include "core/stream/relayed_tls.h"
#include "core/stream/worker_context.h"

namespace culvert {

// How far the bytes that a channel has written have got, as values of Channel::written().
struct SendProgress {
  uint32_t acknowledged = 0;
  uint32_t transmitted = 0;
  size_t window = 0;
  bool is_unanswered = false;      // the peer may be dead
  TimePoint check_again = kNever;  // to find a peer that dies with bytes in flight
};

// A socket, plain or TLS, and the bytes that it has not taken yet. Its events wake its owner. Destroyed while open, it
// resets. After an upgrade it may be a socket pair to a TlsRelay, and then still tells how the TLS connection stands.
class Channel : private Readiness {
 public:
  static constexpr size_t kTlsRecordSize = 16 * kKiB;

  explicit Channel(Actor& actor) : Readiness{.owner = &actor} {}
  Channel(const Channel&) = delete;
  ~Channel() { close(true); }

  Actor& actor() const { return static_cast<Actor&>(*owner); }
  bool is_open() const { return socket >= 0; }
  int descriptor() const { return socket; }

  void adopt(ChannelRecord record);
  ChannelRecord release();
  void take_over(Channel& other);  // its open socket, and all that goes with it; both have one actor
  void close(bool reset);

  void connect(const SocketAddress& address, const std::optional<IpAddress>& source);
  std::optional<int> connect_result();  // 0 or an errno value, once known

  // Starts TLS. `early` is ciphertext that was read before.
  void secure(std::unique_ptr<TlsSession> session, Bytes early);
  bool shake_hands();  // whether it is done; if it never will be, input() is no longer open
  void peek();         // takes the TLS records that have come, and keeps their data for read()
  const TlsState* tls() const { return tls_.get(); }
  bool is_relayed() const { return is_relayed_; }
  bool encrypts() const { return tls_ && !is_relayed_; }

  // Reading. A read may give bytes and end the input at once.
  bool can_read() const { return input_ == InputState::open && (readable || (encrypts() && session().has_unread())); }
  size_t read(MutableBytes into);
  size_t unread() const { return is_open() ? network().unread(socket) : 0; }  // in the kernel
  void discard();  // reads and drops, so that the peer is not stuck writing and a close does not reset
  InputState input() const { return input_; }
  bool has_hung_up() const { return is_relayed_ ? failed() || relay().has_fin : irregular; }

  // Writing. After a failure, bytes are dropped.
  void send(Bytes bytes);     // keeps what the socket does not take
  size_t offer(Bytes bytes);  // keeps nothing, and says how much was taken
  // Moves bytes from `source` through the kernel, if there is no backlog. Nothing means that they must be copied.
  std::optional<size_t> splice_from(Channel& source);
  void expect_end() { ends_soon_ = true; }  // finish() follows the next bytes
  void finish(bool close_notify);           // ends the stream, at the flush that empties the backlog
  bool is_finished() const { return output_ != OutputState::open; }
  // The first step of every run: learns of errors and writes the backlog.
  void flush() {
    if (faulted || !outbox_.empty() || pipe_ || output_ == OutputState::ending || is_relayed_) catch_up();
  }

  size_t backlog() const { return outbox_.size() + (pipe_ ? pipe_->size : 0); }
  size_t undelivered() const;  // with what the peer has not acknowledged
  size_t held() const;

  // The bytes that the socket has taken, so ciphertext if it encrypts. It wraps around, and does not count those
  // spliced.
  uint32_t written() const { return written_; }
  void limit_unsent(size_t bytes);
  // Asks the kernel. Keep-alive sends no probe while bytes are in flight, so this also gives up a peer that has been
  // silent for as long as keep-alive would allow.
  SendProgress check_progress(Duration keepalive);

  // What was received before a failure can still be read.
  bool failed() const { return error_ != 0; }
  int error() const { return error_; }
  bool failed_after_end() const { return error_ == EPIPE; }  // the peer's own stream was whole
  CloseCause failure(Party party) const;

  Endpoint local_endpoint() const;
  void keep_alive(Duration silence);
  bool has_keep_alive() const { return has_keep_alive_; }

 private:
  Network& network() const { return actor().context.network; }
  TlsSession& session() const { return static_cast<TlsSession&>(*tls_); }
  RelayStatus& relay() const { return static_cast<RelayedTls&>(*tls_).status(); }
  bool await_relayed_handshake();
  void end_relayed_input();
  int take_error();
  void catch_up();
  size_t receive(MutableBytes into);
  size_t decrypt(MutableBytes into);
  void follow_session();
  size_t transmit(Bytes bytes);
  void write_backlog();
  void await_room();
  void fail(int error);
  void drop_backlog();

  InputState input_ : 2 = InputState::open;
  OutputState output_ : 2 = OutputState::open;
  bool watches_writes_ : 1 = false;
  bool is_local_ : 1 = false;
  bool ends_soon_ : 1 = false;
  bool has_keep_alive_ : 1 = false;
  bool has_sent_fin_ : 1 = false;
  bool is_relayed_ : 1 = false;
  uint8_t error_ = 0;  // an errno value
  uint32_t written_ = 0;
  Buffer outbox_;  // as it goes on the wire, so encrypted under TLS; follows the pipe's bytes
  Pipe* pipe_ = nullptr;
  std::unique_ptr<TlsState> tls_;
};

}  // namespace culvert
