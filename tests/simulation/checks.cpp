#include "tests/simulation/checks.h"

#include <algorithm>
#include <span>

#include "tests/simulation/promise.h"

namespace culvert::sim {
namespace {

constexpr Duration kBurst = 100ms;  // of a rate limit

bool is_next(LatestNumbers& latest, MessageName name) {
  return name.number >= std::exchange(latest[name.client], name.number);
}

bool sends_bare_fin(const Peer& peer) { return peer.has_tls() && peer.omits_close_notify; }

CloseReason reason_for(const ClientHistory& client, const std::vector<ConnectionInfo>& closed) {
  const auto is_its = [&client](const ConnectionInfo& info) { return info.client.ip.to_string() == client.ip; };
  require(std::ranges::count_if(closed, is_its) == 1, "every connection is logged once");
  return std::ranges::find_if(closed, is_its)->ending.value().reason;
}

}  // namespace

void Checks::add_client(const std::string& ip, const Peer& peer, const std::vector<std::string>& messages,
                        size_t revision) {
  ClientHistory& client = clients_.emplace_back(ClientHistory{ip, &peer, world_.now});
  for (const std::string& message : messages) client.messages.push_back(expect(message, revision));
}

// Servers echo what they get.
Expected Checks::expect(const std::string& message, size_t revision) const {
  Expected expected{.copies = std::vector<Expected::Arrival>(plan_.mirrors)};
  const auto run = [&](const PipelinePlan& pipeline, const std::string& input) {
    for (size_t index = 0; index < pipeline.steps.size(); ++index) {
      const Step& step = pipeline.steps[index];
      if (step.kind == Step::Kind::mirror)
        expected.copies[step.mirror].text = plan_.apply(pipeline, input, revision, index);
    }
    return plan_.apply(pipeline, input, revision);
  };
  const std::optional<std::string> request = run(plan_.requests, message);
  if (plan_.mode != Mode::echo) expected.request.text = request;
  if (request && plan_.mode != Mode::one_way) expected.reply.text = run(plan_.replies, *request);
  return expected;
}

Expected& Checks::find(MessageName name) {
  require(name.client < clients_.size() && name.number < clients_[name.client].messages.size(),
          "only messages that were sent arrive");
  return clients_[name.client].messages[name.number];
}

const PipelinePlan& Checks::pipeline_of(size_t mirror) const {
  const size_t of_requests = std::ranges::count(plan_.requests.steps, Step::Kind::mirror, &Step::kind);
  return mirror < of_requests ? plan_.requests : plan_.replies;
}

void Checks::server_got(Bytes request, LatestNumbers& latest) {
  const MessageName name = read_name(request);
  Expected::Arrival& expected = find(name).request;
  if (!expected.text) return require(false, "a request that is dropped does not arrive");
  const size_t from = plan_.mode == Mode::by_id ? kIdOffset + kIdBytes : 0;
  require(request.substr(from) == Bytes(*expected.text).substr(from), "a request arrives as its stages left it");
  require(!std::exchange(expected.has_come, true), "nothing is sent twice");
  const bool may_be_dealt_again = plan_.mode == Mode::spread || (plan_.mode == Mode::one_way && plan_.servers_fail);
  require(is_next(latest, name) || may_be_dealt_again, "requests arrive in order");
  check_rate(plan_.requests, clients_[name.client], ++clients_[name.client].requests_delivered);
}

void Checks::server_saw_fin(const Peer& server, const LatestNumbers& latest) const {
  const bool may_be_cut = plan_.mode == Mode::bytes && plan_.clients_fail;
  require(server.received.empty() || may_be_cut, "a stream that ends in order ends between frames");
  // One that has carried no message may be a health check, or a link that was given up.
  if (!server.has_tls() || latest.empty()) return;
  const bool is_bare = server.end == Peer::End::truncated;
  if (!plan_.is_dedicated()) return require(!is_bare || plan_.servers_fail, "a link ends with close_notify");
  const ClientHistory& client = clients_[latest.begin()->first];
  require(is_bare == sends_bare_fin(*client.peer) || client.failed,
          "a server gets close_notify exactly if its client ended cleanly");
}

void Checks::client_got(size_t client, Bytes reply) {
  require(plan_.mode != Mode::one_way, "with `match: none`, replies are discarded");
  const MessageName name = read_name(reply);
  require(name.client == client, "no reply crosses clients");
  Expected::Arrival& expected = find(name).reply;
  require(expected.text == reply, "a reply arrives as its stages left it");
  require(!std::exchange(expected.has_come, true), "a reply arrives once");
  ClientHistory& history = clients_[client];
  const auto earlier = std::span(history.messages).first(name.number);
  require(!plan_.orders_replies() || std::ranges::none_of(earlier, &Expected::Arrival::is_missing, &Expected::reply),
          "replies arrive in order");
  check_rate(plan_.mode == Mode::echo ? plan_.requests : plan_.replies, history, ++history.replies_delivered);
}

void Checks::mirror_got(size_t mirror, Bytes copy, LatestNumbers& latest) {
  const MessageName name = read_name(copy);
  Expected::Arrival& expected = find(name).copies[mirror];
  require(expected.text == copy, "a mirror gets the message as it is at that point");
  require(!std::exchange(expected.has_come, true), "a mirror gets nothing twice");
  const bool is_ordered = !pipeline_of(mirror).is_reply || plan_.orders_replies();
  require(is_next(latest, name) || !is_ordered, "a mirror gets messages in order");
}

// Without `decode`, a mirror gets as much of the stream as there was.
void Checks::mirror_saw_fin(size_t mirror, const Peer& server) const {
  const bool may_be_cut =
      !pipeline_of(mirror).decodes && (plan_.clients_fail || plan_.servers_fail || world_.shed_count() > 0);
  require(server.received.empty() || may_be_cut, "a mirror's stream that ends in order ends between frames");
}

void Checks::check_rate(const PipelinePlan& pipeline, const ClientHistory& client, size_t delivered) const {
  if (!pipeline.has(Step::Kind::limit_messages)) return;
  const size_t allowed = 1 + (world_.now - client.connected + kBurst) * kMessageRate / 1s;
  require(delivered <= allowed, "a rate limit holds");
}

void Checks::after_step() const {
  require(world_.buffered() == world_.held(), "memory_limit counts what the buffers hold");
}

void Checks::at_rest() const {
  require(!plan_.memory_limit || std::cmp_less_equal(world_.buffered(), *plan_.memory_limit * world_.engine_count()),
          "memory_limit holds");
}

void Checks::after_run(bool mirrors_kept_up) const {
  const std::vector<ConnectionInfo> closed = world_.closed_connections();
  const size_t shed_clients = std::ranges::count_if(
      closed, [](const ConnectionInfo& info) { return info.ending->reason == CloseReason::memory_limit; });
  // A link that is shed closes the clients that await its replies. A mirror or a one-way link closes none.
  const size_t shed = world_.shed_count();
  const bool links_close_clients = plan_.is_multiplexed() && plan_.mode != Mode::one_way;
  require(shed_clients <= shed || (links_close_clients && shed > 0), "only what memory_limit picks is closed by it");
  const bool may_have_shed_link = shed > (links_close_clients ? 0 : shed_clients);

  for (const ClientHistory& client : clients_) {
    const CloseReason reason = reason_for(client, closed);
    if (client.failed) continue;
    if (reason == CloseReason::memory_limit) {
      require(client.peer->end == Peer::End::reset || plan_.is_multiplexed() ||
                  std::ranges::none_of(client.messages, &Expected::Arrival::is_missing, &Expected::reply),
              "a stream that is shed does not look complete");
      continue;
    }
    const bool ended_in_order = client.peer->saw_fin();
    require(ended_in_order || plan_.servers_fail, "a client that did nothing wrong is not reset");
    require(!ended_in_order || client.peer->received.empty(), "a client's stream ends between frames");
    if (plan_.servers_fail && !(ended_in_order && plan_.is_dedicated())) continue;
    check_ending(client, reason);
    if (plan_.mode == Mode::one_way && may_have_shed_link) continue;
    check_delivery(client, mirrors_kept_up && !may_have_shed_link);
  }
  for (size_t server = 0; plan_.connections && server < kServers; ++server) {
    require(world_.kernel.most_open_to(server_address(server)) <= *plan_.connections, "`connections` holds");
  }
}

void Checks::check_ending(const ClientHistory& client, CloseReason reason) const {
  const bool server_was_bare = plan_.is_dedicated() && plan_.servers_omit_close_notify;
  require(!client.peer->has_tls() || (client.peer->end == Peer::End::truncated) == server_was_bare,
          "a client gets close_notify exactly if its server ended cleanly");
  const bool was_truncated = server_was_bare || sends_bare_fin(*client.peer);
  require(plan_.servers_fail || reason == (was_truncated ? CloseReason::truncated : CloseReason::closed),
          "the log says how a connection ended");
}

void Checks::check_delivery(const ClientHistory& client, bool with_copies) const {
  for (const Expected& message : client.messages) {
    require(!message.request.is_missing(), "every request is delivered");
    require(!message.reply.is_missing(), "every reply is delivered");
    require(!with_copies || std::ranges::none_of(message.copies, &Expected::Arrival::is_missing),
            "a mirror that keeps up gets every message");
  }
}

void Checks::after_shutdown() const {
  require(world_.kernel.open_sockets() == 0, "no socket leaks");
  require(world_.held() == 0, "no buffer leaks");
}

}  // namespace culvert::sim
