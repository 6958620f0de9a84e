#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "core/base/time.h"
#include "core/framing/proxy_header.h"

namespace culvert {

class Link;
class LinkSet;

// Who links are made for.
struct Origin {
  uint64_t key = 0;                           // the hash of the client's IP
  std::optional<ProxiedAddresses> proxied{};  // only if the upstream wants a PROXY header
};

// All the ways in which one outlet's links differ from another's.
struct LinkPolicy {
  enum class Topology : uint8_t {
    single,      // one link at a time takes everything, and servers are compared by their numbers of connections
    per_server,  // each frame goes to a server of its own, which is dialled when it gets its first
    shared,      // each burst of frames goes to a link that is open already, within the upstream's `connections`
  };

  Topology topology = Topology::single;
  Origin origin{};
  Duration keepalive = kOff;
  // How long a server is left alone after a link to it has failed, so that failing cannot become a loop.
  Duration rest = 500ms;
  // How long a retired link waits for the server's FIN. One that writes after we have closed is reset, with whatever it
  // has not yet read.
  Duration linger = kOff;
  bool lingers_while_heard = false;  // each byte from the server starts that wait again
  bool retires = true;               // a link leaves a server that is drained, removed or failing
  bool requeues = true;              // frames that a link did not write go to another
  size_t filler = 0;                 // the bytes at the end of each frame without which a server still has its message

  std::function<std::unique_ptr<Link>(LinkSet&)> make_link{};  // without it, plain links
  std::function<bool()> may_dial{};                            // without it, always
};

}  // namespace culvert
