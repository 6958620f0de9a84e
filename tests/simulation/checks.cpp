#include "tests/simulation/checks.h"

#include <algorithm>
#include <span>

namespace culvert::sim {
namespace {

constexpr Duration kBurst = 100ms;  // of a rate limit
constexpr Duration kLongestUnnoticed = kKeepalive + FakeKernel::kProbeTime + 5s;

bool is_next(ServerHistory& server, MessageName name) {
  return name.number >= std::exchange(server.latest[name.client], name.number);
}

bool sends_bare_fin(const Peer& peer) { return peer.has_tls() && peer.omits_close_notify; }

bool has_every_reply(std::span<const Expected> messages) {
  return std::ranges::none_of(messages, &Arrival::is_missing, &Expected::reply);
}

const ConnectionInfo& logged_for(const ClientHistory& client, const std::vector<ConnectionInfo>& closed) {
  const auto is_its = [&client](const ConnectionInfo& info) { return client.is(info); };
  require(std::ranges::count_if(closed, is_its) == 1, "every connection is logged once");
  return *std::ranges::find_if(closed, is_its);
}

}  // namespace

void Checks::add_client(const std::string& ip, const Peer& peer, const std::vector<std::string>& messages) {
  ClientHistory& client = history_.clients.emplace_back(ClientHistory{ip, &peer, world_.now});
  for (const std::string& message : messages) client.messages.push_back(expect(message));
}

// Servers echo what they get.
Expected Checks::expect(const std::string& message) const {
  Expected expected{.by_outlet = std::vector<Arrival>(1 + plan_.mirrors)};
  const auto run = [&](const PipelinePlan& pipeline, const std::string& input) {
    for (size_t index = 0; index < pipeline.steps.size(); ++index) {
      const Step& step = pipeline.steps[index];
      if (step.kind == Step::Kind::mirror) expected.by_outlet[step.outlet].text = plan_.apply(pipeline, input, index);
    }
    return plan_.apply(pipeline, input);
  };
  const std::optional<std::string> request = run(plan_.requests, message);
  if (plan_.mode != Mode::echo) expected.by_outlet[0].text = request;
  if (request && !plan_.is_one_way()) expected.reply.text = run(plan_.replies, *request);
  return expected;
}

void Checks::server_got(ServerHistory& server, Bytes request) {
  const MessageName name = read_name(request);
  Arrival& expected = history_.find(name).by_outlet[0];
  if (!expected.text) return require(false, "a request that is dropped does not arrive");
  const size_t from = plan_.match == Match::id ? kIdOffset + kIdBytes : 0;
  require(request.substr(from) == Bytes(*expected.text).substr(from), "a request arrives as its stages left it");
  const size_t lives = 1 + (plan_.has_queue ? history_.crashes : 0);
  require(++expected.times <= lives * (plan_.retries ? 2 : 1), "only `retry` or a crash sends a message once more");
  require(is_next(server, name) || !keeps_order(), "requests arrive in order");
  ClientHistory& client = history_.clients[name.client];
  if (expected.times == 1) check_rate(plan_.requests, client, ++client.requests_delivered);
}

// On each connection. A message that is dealt again may follow later ones, but with one server, only if its connection
// ended under it. So that is where the order of a queue shows.
bool Checks::keeps_order() const {
  if (!plan_.keeps_books() || (plan_.mode == Mode::multiplex && !plan_.is_one_way())) return true;
  // One change may leave a sender's messages with two workers, and a second may bring them to one connection.
  if ((plan_.mode == Mode::spread || history_.worker_changes > 1) && !plan_.has_queue) return false;
  return plan_.servers == 1 && !plan_.evicts && history_.early_closes == 0 && history_.crashes == 0 &&
         world_.shed_count() == 0;
}

void Checks::server_holds(size_t unanswered_of_one_client) const {
  require(!plan_.max_in_flight || unanswered_of_one_client <= std::max<size_t>(*plan_.max_in_flight / 2, 1),
          "one client holds at most half of max_in_flight");
}

void Checks::server_saw_fin(const ServerHistory& server) const {
  const Peer& peer = *server.peer;
  const bool may_be_cut = (plan_.mode == Mode::bytes && plan_.clients_fail) || history_.crashes > 0;
  require(peer.received.empty() || may_be_cut, "a stream that ends in order ends between frames");
  // One that has carried no message may be a health check, or a link that was given up.
  if (!peer.has_tls() || server.latest.empty() || was_interrupted()) return;
  const bool is_bare = peer.end == Peer::End::truncated;
  // A stop does not wait for room on a link whose clients have all left.
  const bool may_lack_room = history_.stops > 0 && peer.was_cut_off();
  if (!plan_.is_dedicated())
    return require(!is_bare || plan_.servers_fail() || may_lack_room, "a link ends with close_notify");
  const ClientHistory& client = history_.clients[server.latest.begin()->first];
  require(is_bare == sends_bare_fin(*client.peer) || client.was_cut_short,
          "a server gets close_notify exactly if its client ended cleanly");
}

void Checks::server_was_reset(const ServerHistory& server) const {
  const bool is_spared = plan_.mode == Mode::spread || (plan_.mode == Mode::multiplex && plan_.is_one_way());
  const bool has_whole_frames = !server.sizes.empty() && server.peer->received.empty();
  // In the end culvert closes a link whose server does not, and the kernel resets that if it writes.
  const Duration patience = plan_.is_one_way() ? 30s : 3s;
  const bool has_overstayed = server.peer->is_orphaned() && world_.now - history_.clients[0].connected >= patience;
  require(
      !is_spared || !has_whole_frames || has_overstayed || plan_.evicts || was_interrupted() || world_.shed_count() > 0,
      "a server that has only whole frames is not reset");
}

void Checks::client_got(size_t client, Bytes reply) {
  require(!plan_.is_one_way(), "with `match: none`, replies are discarded");
  const MessageName name = read_name(reply);
  require(name.client == client, "no reply crosses clients");
  Expected& expected = history_.find(name);
  require(expected.reply.text == reply, "a reply arrives whole, as its stages left it");
  require(++expected.reply.times <= (plan_.mode == Mode::spread ? expected.request().times : 1),
          "a reply arrives once");
  ClientHistory& history = history_.clients[client];
  require(!plan_.orders_replies() || has_every_reply(std::span(history.messages).first(name.number)),
          "replies arrive in order");
  check_rate(plan_.mode == Mode::echo ? plan_.requests : plan_.replies, history, ++history.replies_delivered);
}

void Checks::mirror_got(ServerHistory& mirror, Bytes copy) {
  const MessageName name = read_name(copy);
  const PipelinePlan& pipeline = plan_.pipeline_of(mirror.outlet);
  Arrival& expected = history_.find(name).by_outlet[mirror.outlet];
  require(expected.text == copy, "a mirror gets the message as it is at that point");
  require(++expected.times <= (pipeline.decodes ? expected.taken : 1), "a mirror gets nothing twice");
  const bool is_ordered = (!pipeline.is_reply || plan_.orders_replies()) && !(pipeline.decodes && plan_.mirrors_fail);
  require(is_next(mirror, name) || !is_ordered, "a mirror gets messages in order");
}

// Without `decode`, a mirror gets as much of the stream as there was.
void Checks::mirror_saw_fin(const ServerHistory& mirror) const {
  const bool may_be_cut =
      !plan_.pipeline_of(mirror.outlet).decodes && (plan_.clients_fail || plan_.servers_fail() || plan_.mirrors_fail ||
                                                    world_.shed_count() > 0 || was_interrupted());
  require(mirror.peer->received.empty() || may_be_cut || history_.crashes > 0,
          "a mirror's stream that ends in order ends between frames");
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
  // A connection looks at its own sockets only 30 s after a write, which may have cut keep-alive short at the last
  // moment.
  const Duration extra = plan_.is_dedicated() || plan_.clients_fail ? 30s : 0s;
  require(world_.kernel.longest_unnoticed() <= kLongestUnnoticed + extra, "a peer that has vanished is left in time");
}

void Checks::after_run(bool mirrors_kept_up) const {
  const std::vector<ConnectionInfo> closed = world_.closed_connections();
  const size_t shed_clients = std::ranges::count_if(
      closed, [](const ConnectionInfo& info) { return info.ending->reason == CloseReason::memory_limit; });
  // A link that is shed closes the clients that await its replies. A mirror or a one-way link closes none.
  const size_t shed = world_.shed_count();
  const bool links_close_clients = plan_.mode == Mode::multiplex && !plan_.is_one_way();
  require(shed_clients <= shed || (links_close_clients && shed > 0), "only what memory_limit picks is closed by it");
  const bool may_have_shed_link = shed > (links_close_clients ? 0 : shed_clients);

  for (const ClientHistory& client : history_.clients) {
    const ConnectionInfo& info = logged_for(client, closed);
    if (!client.was_cut_short) check_client(client, info, mirrors_kept_up && !may_have_shed_link);
  }
  for (size_t server = 0; plan_.connections && server < plan_.servers; ++server) {
    require(world_.kernel.most_open_to(server_address(server)) <= *plan_.connections, "`connections` holds");
  }
}

// Whether requests are delivered is for the books to say, where they are kept.
void Checks::check_client(const ClientHistory& client, const ConnectionInfo& info, bool with_copies) const {
  const CloseReason reason = info.ending->reason;
  if (reason == CloseReason::memory_limit) {
    return require(
        client.peer->end == Peer::End::reset || plan_.mode == Mode::multiplex || has_every_reply(client.messages),
        "a stream that is shed does not look complete");
  }
  if (reason == CloseReason::queue_timeout && plan_.has_queue_timeout) return;
  const bool ended_in_order = client.peer->saw_fin();
  require(!ended_in_order || client.peer->received.empty(), "a client's stream ends between frames");
  const bool was_failed = plan_.is_dedicated() ? !ended_in_order
                                               : plan_.mode == Mode::multiplex && !plan_.is_one_way() &&
                                                     reason != CloseReason::closed && reason != CloseReason::truncated;
  if ((plan_.servers_fail() || plan_.has_queue_timeout) && was_failed) return;
  require(ended_in_order, "a client that did nothing wrong is not reset");
  check_ending(client, reason);

  const bool may_lack_replies = plan_.mode == Mode::spread && (plan_.servers_fail() || plan_.has_queue_timeout);
  require(may_lack_replies || has_every_reply(client.messages), "every reply is delivered");
  size_t requests = 0;
  for (const Expected& message : client.messages) {
    requests += message.request().text ? 1 : 0;
    require(plan_.keeps_books() || !message.request().is_missing() || (plan_.is_one_way() && plan_.servers_fail()),
            "every request is delivered");
    require(!with_copies || may_lack_replies ||
                std::ranges::none_of(std::span(message.by_outlet).subspan(1), &Arrival::is_missing),
            "a mirror that keeps up gets every message");
  }
  require(!plan_.keeps_books() || info.requests.messages == requests, "every request is forwarded");
}

void Checks::check_ending(const ClientHistory& client, CloseReason reason) const {
  const bool server_was_bare = plan_.is_dedicated() && plan_.servers_omit_close_notify;
  // A crash may meet a relay that has yet to send the close_notify of a connection that has closed.
  require(
      !client.peer->has_tls() || history_.crashes > 0 || (client.peer->end == Peer::End::truncated) == server_was_bare,
      "a client gets close_notify exactly if its server ended cleanly");
  const bool was_truncated = server_was_bare || sends_bare_fin(*client.peer);
  require((plan_.is_dedicated() && plan_.servers_fail()) ||
              reason == (was_truncated ? CloseReason::truncated : CloseReason::closed),
          "the log says how a connection ended");
}

void Checks::after_shutdown() const {
  require(world_.kernel.open_sockets() == 0, "no socket leaks");
  require(world_.held() == 0, "no buffer leaks");
}

}  // namespace culvert::sim
