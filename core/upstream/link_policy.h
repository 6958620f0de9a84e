#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "core/base/time.h"
#include "core/framing/proxy_header.h"
#include "core/stats/reply_timer.h"
#include "core/upstream/send_log.h"

namespace culvert {

class Link;
class LinkSet;
struct Server;
struct StartTls;

// Who links are made for.
struct Origin {
  uint64_t key = 0;                           // the hash of the client's IP
  std::optional<ProxiedAddresses> proxied{};  // only if the upstream wants a PROXY header
  const StartTls* starttls = nullptr;         // if the client's TLS passes through, and it has asked for that
  uint16_t port = 0;                          // that the client reached; only if the upstream has `port: same`
};

// All the ways in which one outlet's links differ from another's.
struct LinkPolicy {
  static constexpr Duration kOneWayLinger = 30s;  // no reply has shown that all was read

  enum class Topology : uint8_t {
    single,      // one link at a time takes everything, and servers are compared by their numbers of connections
    per_server,  // one link to each server, which is dialled when it is first picked
    shared,      // the same for many clients, within the upstream's `connections`
  };

  // What its links carry.
  enum class Payload : uint8_t {
    nothing,   // its owner takes the socket
    bytes,     // runs of a stream, which are not counted when they are lost
    messages,  // those that a server cannot have read go to another
    requests,  // the same, but they go by way of the clients that wait for their replies
  };

  Topology topology = Topology::single;
  Payload payload = Payload::messages;
  bool spreads = false;  // a server is picked for each frame, and not for each batch
  Origin origin{};
  uint64_t only_server = 0;  // the hash of the one that may be picked; 0 for any
  uint64_t lease_group = 0;  // `connections` counts for each of these
  Duration keepalive = kOff;
  // How long a server is left alone after a link to it has failed, so that failing cannot become a loop.
  Duration rest = 500ms;
  // How long a retired link waits for the server's FIN. One that writes after we have closed is reset, with whatever it
  // has not yet read.
  Duration linger = kOff;
  bool retires = true;  // a link leaves a server that is drained, removed or failing
  size_t filler = 0;    // the bytes at the end of each frame without which a server still has its message

  // Nobody waits for a reply. So a new link first waits to see whether its server keeps it, and an ejected server is
  // not dialled even if it is the last. Each byte from the server starts `linger` again.
  bool is_patient = false;
  // Frames get to no link before it is open, and what TCP has settled is asked for more often.
  bool is_queued = false;
  Duration queue_timeout = kOff;
  uint64_t client = 0;        // its id, if the set dials for it as it is accepted
  bool waits_in_line = true;  // for a server that is full, or down under `on_down: wait`
  ReplyTimer::Replies timed_replies = ReplyTimer::Replies::untimed;

  SendLog::Listener settled{};
  std::function<std::unique_ptr<Link>(LinkSet&)> make_link{};  // without it, plain links
  std::function<bool()> may_dial{};                            // without it, always
  std::function<bool(const Server&)> borrow{};  // with no lease to be had; whether another set will pass a link on
  std::function<void(const Server&, Bytes reply)> refused_login{};
};

}  // namespace culvert
