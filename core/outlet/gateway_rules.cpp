#include "core/outlet/gateway_rules.h"

namespace culvert {

GatewayRules::GatewayRules(const WireProtocol& wire)
    : protocol_(*wire.gateway),
      traits_(*protocol_.gateway),
      requests_({wire.requests->format, kLargestMaxLength}, Direction::request),
      replies_({wire.replies->format, kLargestMaxLength}, Direction::reply) {}

bool GatewayRules::is_broadcast(Bytes request, Memory& memory) const {
  return traits_.is_broadcast != nullptr && traits_.is_broadcast(open_request(request, memory));
}

bool GatewayRules::fits(Bytes request, Bytes reply, Memory& memory) const {
  return traits_.fits == nullptr || traits_.fits(open_request(request, memory), open_reply(reply, memory));
}

bool GatewayRules::write_error(Bytes request, RequestError error, Memory& memory, FrameWriter& out) const {
  std::string& reply = memory[Direction::reply];
  reply.clear();
  return protocol_.error_reply(open_request(request, memory), error, {}, reply) &&
         replies_.encode(reply, out) == Refusal::none;
}

}  // namespace culvert
