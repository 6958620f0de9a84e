#pragma once

#include "core/protocol/frame_codec.h"
#include "core/upstream/upstream.h"

namespace culvert {

// A protocol's GatewayTraits, for whole frames as its servers get and send them. It is immutable.
class GatewayRules {
 public:
  using Memory = ByDirection<std::string>;  // for messages that do not lie whole in their frames

  explicit GatewayRules(const WireProtocol& wire);

  const GatewayTraits& traits() const { return traits_; }
  bool is_broadcast(Bytes request, Memory& memory) const;
  bool fits(Bytes request, Bytes reply, Memory& memory) const;
  Bytes open_reply(Bytes reply, Memory& memory) const { return replies_.open(reply, memory[Direction::reply]).message; }
  // Adds the error as a server would send it. Returns false if the protocol has none for this request.
  bool write_error(Bytes request, RequestError error, Memory& memory, FrameWriter& out) const;

 private:
  Bytes open_request(Bytes request, Memory& memory) const {
    return requests_.open(request, memory[Direction::request]).message;
  }

  const Protocol& protocol_;
  GatewayTraits traits_;
  FrameCodec requests_;
  FrameCodec replies_;
};

}  // namespace culvert
