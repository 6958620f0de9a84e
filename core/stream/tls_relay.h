#pragma once

#include "core/stream/channel.h"
#include "core/stream/relay_table.h"
#include "core/stream/wire_map.h"

namespace culvert {

// OpenSSL cannot give a session to another process. So in an upgrade this keeps the session and its TCP socket, and
// relays the plain text over a socket pair, whose other end moves like any socket. It has no rules of its own: it does
// what the engine at that end says in their RelayStatus, and deletes itself when either side has gone.
class TlsRelay final : public Actor {
 public:
  // Puts one end of a socket pair in the place of the record's socket and session. If that cannot be done, it throws
  // std::system_error and leaves the record as it was. The relay shares a link's `lease`, which must outlast the
  // socket.
  static void take_over(WorkerContext& context, ChannelRecord& record, const Descriptor& lease);
  ~TlsRelay() override;

  void run() override;
  void recover(const std::exception& error) override;

 private:
  TlsRelay(WorkerContext& home, ChannelRecord peer, Descriptor engine, const RelayRecord& place);

  bool is_abandoned() const;
  void follow_keepalive();
  bool has_completed();
  void shake_hands();
  void publish_identity();
  size_t pass_on(Channel& from, Channel& to);
  void send_to_peer();
  void publish_progress();
  void publish_end();
  void finish_closing();
  void end(bool reset);

  std::shared_ptr<RelayTable> table_;
  RelayStatus& status_;
  Descriptor lease_;
  Channel peer_{*this};
  Channel engine_{*this};
  WireMap sent_;
  Ticket ticket_;
  const TimePoint first_look_;
  Duration keepalive_ = kOff;
  size_t unchecked_ = 0;  // bytes sent since the kernel was last asked
  TimePoint check_at_ = kNever;
  TimePoint closed_at_ = kNever;  // by the engine
};

}  // namespace culvert
