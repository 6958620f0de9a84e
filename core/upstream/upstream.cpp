#include "core/upstream/upstream.h"

#include <algorithm>

#include "core/protocol/protocol.h"

namespace culvert {
namespace {

bool tests_field(const ConditionSpec& condition, const std::string& name) {
  return std::ranges::any_of(condition, [&name](const AlternativeSpec& alternative) {
    return std::ranges::any_of(alternative.tests, [&name](const auto& test) { return test.first == name; });
  });
}

bool matches_by(const WireProtocol& protocol, const std::string& name) {
  return std::ranges::count(protocol.by_field.fields, name) > 0 ||
         std::ranges::count(protocol.by_field.reply_fields, name) > 0 || tests_field(protocol.no_reply, name) ||
         tests_field(protocol.last_reply, name);
}

}  // namespace

WireProtocol WireProtocol::of(const RouteSpec& route, const OutletSpec& outlet) {
  WireProtocol protocol{.one_way = outlet.is_one_way(),
                        .id = outlet.multiplex.id,
                        .spreads = outlet.mode == Mode::spread,
                        .by_field = outlet.multiplex.by_field,
                        .no_reply = outlet.no_reply,
                        .last_reply = outlet.last_reply};
  for (FieldSpec& field : route.fields_of(outlet)) {
    if (matches_by(protocol, field.name)) protocol.fields.push_back(std::move(field));
  }
  if (const auto& output = route.requests_of(outlet)) {
    protocol.requests = generic_form(*output, outlet.source);
    protocol.sessions = outlet.has_sessions ? protocol_of(*output) : nullptr;
    const Protocol* named = protocol_of(*output);
    protocol.gateway = named != nullptr && named->gateway && !protocol.one_way ? named : nullptr;
    protocol.filler = make_framing(*output, outlet.source)->traits().filler();
  }
  // Each client's own pipeline has applied it.
  if (protocol.requests) protocol.requests->max_length = 0;
  if (const auto& replies = route.replies_of(outlet); replies && !protocol.one_way) {
    protocol.replies = generic_form(*replies, Direction::reply);
  }
  return protocol;
}

void SharedLimits::include(const ConnectionSpec& settings, const RouteSpec& route, const OutletSpec& outlet) {
  const MultiplexSpec& multiplex = outlet.multiplex;
  if (multiplex.connections) connections = std::min(connections.value_or(UINT32_MAX), *multiplex.connections);
  max_in_flight = std::min(max_in_flight, multiplex.max_in_flight);
  request_gap = std::max(request_gap, multiplex.request_gap);
  keepalive = std::min(keepalive, settings.keepalive);
  queue_timeout = std::max(queue_timeout, outlet.queue_timeout);
  reply_timeout = std::min(reply_timeout.value_or(kOff), multiplex.reply_timeout);
  for (FieldSpec& field : route.fields_of(outlet)) {
    if (std::ranges::count(fields, field.name, &FieldSpec::name) == 0) fields.push_back(std::move(field));
  }
  WireProtocol protocol = WireProtocol::of(route, outlet);
  if (std::ranges::find(protocols, protocol) == protocols.end()) protocols.push_back(std::move(protocol));
}

size_t UpstreamView::owner_of(uint64_t hash) const {
  if (resolving) return kNoMember;
  const auto has_keys = [this](size_t member) {
    return !servers[member].backup && servers[member].server->drain == Drain::no;
  };
  return servers.hash(hash, has_keys).value_or(kNoMember);
}

bool UpstreamView::keeps(const Server& server) const {
  return servers.index_of(server) && server.drain == Drain::no && !fails_checks(server) &&
         !(failover && failover->has_replaced(server));
}

std::optional<CloseReason> UpstreamView::evicts(const Server& server, TimePoint now) const {
  if (server.drain == Drain::closing) return CloseReason::drained;
  if (failover && failover->has_replaced(server)) {
    return server.drain == Drain::no ? CloseReason::server_down : CloseReason::drained;
  }
  const bool is_down = spec->health ? fails_checks(server) || server.is_ejected(now) : servers.is_down(server, now);
  return spec->on_down == OnDown::close && is_down ? std::optional(CloseReason::server_down) : std::nullopt;
}

std::shared_ptr<Server> UpstreamView::server_at(const std::string& address) const {
  const std::optional<Address> host = Address::parse_host(address);
  auto stranger = std::make_shared<Server>(spec->name, host ? *host : Address::parse(address));
  const std::optional<size_t> index = servers.index_of(*stranger);
  return index ? servers[*index].server : stranger;
}

Upstream::Sender Upstream::sender() const {
  const std::lock_guard lock(mutex_);
  return sender_;
}

void Upstream::set_sender(Sender sender) {
  const std::lock_guard lock(mutex_);
  sender_ = std::move(sender);
}

uint64_t Upstream::waiting_messages() const {
  uint64_t sum = 0;
  for (const PerWorker& part : parts_) sum += part.waiting.get();
  return sum;
}

UpstreamCounters& Upstream::counters(size_t worker) {
  std::unique_ptr<UpstreamCounters>& counters = parts_[worker].counters;
  if (!counters) counters = std::make_unique<UpstreamCounters>();
  return *counters;
}

}  // namespace culvert
