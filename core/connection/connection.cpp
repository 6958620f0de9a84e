#include "core/connection/connection.h"

#include <algorithm>
#include <cassert>

#include "core/base/hash.h"

namespace culvert {
namespace {

// How long a closing connection waits for a peer that takes none of what is left for it.
constexpr Duration kStallTimeout = 30s;
constexpr Duration kStallTimeoutAfterReset = 3s;  // by the client, which has thus given its requests up
// No peer is dead in less, whatever `keepalive` is.
constexpr Duration kFirstPeerCheck = 30s;
constexpr Duration kMoveRetry = 2ms;

// These are logged even with the access log off.
bool is_fault(CloseReason reason) {
  using enum CloseReason;
  constexpr std::array kFaults{frame_timeout, handshake_timeout, queue_timeout,    reply_timeout,
                               bad_frame,     bad_proxy_header,  bad_client_hello, tls_error,
                               slow_client,   memory_limit,      script_error};
  return std::ranges::find(kFaults, reason) != kFaults.end();
}

// Like a `close`, these can come in the same read as a client's first messages for a shared link.
constexpr std::array kMovableFaults{CloseReason::bad_frame, CloseReason::script_error};

CloseCause close_cause_of(const ConnectionRecord& record) {
  const auto fault = std::ranges::find(kMovableFaults, record.close_fault, [](auto one) { return name_of(one); });
  return {fault == kMovableFaults.end() ? CloseReason::close_step : *fault, Party::culvert, record.close_cause};
}

}  // namespace

Connection::Connection(WorkerContext& home, uint64_t its_id, TimePoint its_start, ChannelRecord channel,
                       Admission admission)
    : OutletClient(home, its_id, its_start), client_{.channel = Channel(*this), .admission = std::move(admission)} {
  context.connections.push_back(*this);
  client_.channel.adopt(std::move(channel));
  ++context.connection_count;
  wake();
}

Connection::~Connection() { --context.connection_count; }

Connection& Connection::accept(WorkerContext& context, AcceptedSocket accepted) {
  const TimePoint now = context.scheduler.now();
  std::unique_ptr<Connection> connection(new Connection(
      context, accepted.id, now, {.socket = std::move(accepted.socket), .is_unix = !accepted.client.known()},
      std::move(accepted.admission)));
  connection->client_.address = accepted.client;
  ++connection->counters().accepted;

  const Frontend& frontend = *accepted.frontend;
  const ListenerSpec& listener = *frontend.spec;
  if (log::enabled(log::Level::debug)) {
    log::debug("connection {}: from {} to listener {}, on worker {}", accepted.id, accepted.client.to_string(),
               listener.name, context.worker);
  }
  if (listener.trusted_proxies || listener.tls || !listener.connection.starttls.empty() || !frontend.routes.empty()) {
    connection->handshake_ = std::make_unique<ClientHandshake>(std::move(accepted.frontend), now);
  } else if (std::optional<CloseCause> refusal = admit(listener, connection->client_)) {
    connection->begin_closing(std::move(*refusal), false, {});
  } else {
    connection->start_relaying(frontend.fallback, {});
  }
  return *connection.release();
}

Connection& Connection::resume(WorkerContext& context, ConnectionRecord record,
                               const std::shared_ptr<const Frontend>& frontend) {
  std::unique_ptr<Connection> connection(
      new Connection(context, record.id, record.started, std::move(record.channel), std::move(*record.admission)));
  connection->client_.address = record.client;
  connection->client_.asked_for_tls = record.asked_for_tls;
  if (record.dialled) connection->client_.introduce().dialled = record.dialled;
  if (!record.server_name.empty()) connection->client_.introduce().server_name = record.server_name;
  connection->active = record.active;
  connection->check_peers_at_ = connection->now() + kFirstPeerCheck;
  log::debug("connection {}: goes on, on worker {}", record.id, context.worker);
  if (record.route) {
    connection->state_ = State::relaying;
    if (record.closed_by_step) record.requests.over = false;  // they are stopped below, and have not ended
    if (record.requests.heard || record.replies.heard) {
      connection->idle_timer_ = std::make_unique<IdleTimer>();
      connection->idle_timer_->sides().restore(record);
    }
    connection->relay_.restore(record);
    if (record.closed_by_step) connection->close_after_replies(close_cause_of(record), false);
  } else if (frontend && record.handshake) {
    connection->handshake_ = std::make_unique<ClientHandshake>(frontend, *record.handshake, record.requests.unread);
  } else {
    connection->abort({CloseReason::no_route, Party::culvert, "its listener is gone"});
  }
  return *connection.release();
}

ConnectionRecord Connection::suspend() {
  assert(state_ != State::closing || can_move_while_closing());
  ConnectionRecord record{.id = id,
                          .listener = client_.admission.listener().name(),
                          .client = client_.address,
                          .started = started,
                          .active = active,
                          .closed_by_step = state_ == State::closing,
                          .asked_for_tls = client_.asked_for_tls};
  if (closing_) record.close_cause = closing_->cause().detail;
  if (closing_ && is_fault(closing_->cause().reason)) record.close_fault = name_of(closing_->cause().reason);
  if (client_.introduction) {
    record.dialled = client_.introduction->dialled;
    record.server_name = client_.introduction->server_name;
  }
  if (state_ == State::handshaking) {
    record.handshake = handshake_->save();
    record.requests.unread = handshake_->received.view();
  } else {
    relay_.save(record);
    if (idle_timer_) idle_timer_->sides().save(record, now());
  }
  record.channel = client_.channel.release();
  record.admission = std::make_shared<Admission>(std::move(client_.admission));
  return record;
}

void Connection::run() {
  assert(context.is_own_thread());
  // It may now be waiting for a shared link that has moved, so it goes ahead of the idle ones.
  if (context.phase == WorkerPhase::migrating) {
    listed.unlink();
    context.connections.push_front(*this);
  }
  client_.channel.flush();
  if (state_ == State::handshaking) shake_hands();
  if (relay_.route()) {
    relay();
    if (state_ == State::relaying && relay_.is_complete()) return end(relay_.completion(), false);
    relay_.flush();
    check_peers();
    check_client();
    if (context.reads_until != kNever) wind_down();
  }
  if (state_ == State::closing && closing_->advance(client_.channel, relay_))
    return end(closing_->cause(), closing_->resets());
  if ((state_ == State::relaying || can_move_while_closing()) &&
      (relay_.route()->shares_links || outlets().has_retired()))
    move_home();
}

// A turn fires only so many timers, so the worker goes on serving while thousands of connections switch.
void Connection::take_reload(const Frontends& frontends) {
  const auto frontend = frontends.find(client_.admission.listener().name());
  const bool is_limited = frontend != frontends.end() && frontend->second->spec->max_connections_per_client;
  const bool has_access = relay_.route() || (state_ == State::handshaking && handshake_->has_access());
  if (is_limited && has_access && client_.address.known()) client_.admission.count(client_.address.ip);
  if (relay_.route()) {
    if (relay_.take_reload()) wake_at(now());
  } else if (state_ == State::handshaking) {
    if (frontend != frontends.end() && handshake_->follow(frontend->second)) wake_at(now());
  }
}

void Connection::shake_hands() {
  ClientHandshake::Outcome outcome = handshake_->advance(client_);
  if (!std::holds_alternative<ClientHandshake::Waiting>(outcome) && !client_.channel.tls()) {
    ClientHello hello = parse_client_hello(handshake_->received.view());
    if (!hello.server_name.empty()) client_.introduce().server_name = std::move(hello.server_name);
  }
  if (auto* refusal = std::get_if<CloseCause>(&outcome)) return begin_closing(std::move(*refusal), false, {});
  if (auto* route = std::get_if<std::shared_ptr<const Route>>(&outcome)) {
    Buffer received = std::move(handshake_->received);
    handshake_.reset();
    active = now();
    start_relaying(std::move(*route), std::move(received));
  }
}

void Connection::start_relaying(std::shared_ptr<const Route> route, Buffer received) {
  assert(state_ == State::handshaking);
  state_ = State::relaying;
  if (route->stats) route->stats->count_connection(context.worker);
  relay_.start(std::move(route), std::move(received));
}

void Connection::relay() {
  if (closing_ && closing_->is_immediate()) return;
  const Route* const before = relay_.route().get();
  relay_.advance();
  if (idle_timer_ && relay_.route().get() != before) idle_timer_->look_again();
  // A stream that was cut short must not look complete, so a connection that will be reset passes no such end on.
  const Flow& requests = relay_.flow(Direction::request);
  if (closing_ && !closing_->resets() && requests.over() && !requests.ended()) relay_.finish_requests();
}

void Connection::check_client() {
  const Channel& channel = client_.channel;
  if (channel.failed()) {
    // A sender's messages are as good as if it had sent a FIN, and wait for a server as long. So it begins to close
    // only once they are read, since a closing connection would hold up an upgrade.
    const bool is_patient = relay_.route()->is_one_way && !outlets().channel();
    if (is_patient && !relay_.flow(Direction::request).over()) return;
    relay_.stop(Direction::reply);
    if (relay_.route()->is_abandoned) return abort(channel.failure(Party::client));
    const Duration stall_timeout = channel.failed_after_end() ? kStallTimeout : kStallTimeoutAfterReset;
    return begin_closing(channel.failure(Party::client), true, is_patient ? kOff : stall_timeout);
  }
  if (state_ == State::closing || !IdleTimer::is_needed(relay_.route()->settings)) return;
  if (!idle_timer_) idle_timer_ = std::make_unique<IdleTimer>();
  if (std::optional<CloseCause> cause = idle_timer_->check(channel, relay_)) {
    begin_closing(std::move(*cause), IdleTimer::cuts_stream(channel, relay_), {});
  }
}

// Keep-alive does not run while bytes are in flight.
void Connection::check_peers() {
  if (now() >= check_peers_at_) {
    check_peers_at_ = client_.channel.check_progress(relay_.route()->settings.keepalive).check_again;
    outlets().each([this](Outlet& outlet) { check_peers_at_ = std::min(check_peers_at_, outlet.check_peer()); });
  }
  if (active == now()) check_peers_at_ = std::min(check_peers_at_, now() + kFirstPeerCheck);
  wake_at(check_peers_at_);
}

// A sender never hangs up by itself, but moves elsewhere when it sees a FIN.
void Connection::wind_down() {
  if (relay_.route()->is_one_way) {
    client_.channel.finish(true);
    client_.channel.flush();
  }
  const Flow& requests = relay_.flow(Direction::request);
  if (!relay_.route()->ends_early || requests.over() || requests.is_due()) return;
  if (now() < context.reads_until) return wake_at(context.reads_until);
  context.coordinator.abandoned_bytes += requests.unprocessed();
  close_after_replies({CloseReason::shutdown}, false);
}

void Connection::terminate() {
  size_t bytes = relay_.flow(Direction::request).unprocessed() + relay_.flow(Direction::reply).unprocessed() +
                 client_.channel.undelivered();
  if (const Channel* server = outlets().channel()) bytes += server->undelivered() + server->unread();
  context.coordinator.abandoned_bytes += bytes;
  abort({CloseReason::shutdown});
  run();
}

// A shared link and its clients are on one worker.
void Connection::move_home() {
  // The upstreams of its old route may no longer have one home.
  if (relay_.is_finishing_old_steps()) return;
  const Placement placement = outlets().placement();
  if (!placement.home || placement.is_attached) return;
  bool is_delayed = false;
  outlets().each([&is_delayed](const Outlet& outlet) { is_delayed = is_delayed || outlet.delays_move(); });
  if (is_delayed) return wake_at(now() + kMoveRetry);
  MigrationBatch batch;
  batch.connections.push_back(suspend());
  context.coordinator.relocate(*placement.home, std::move(batch));
  delete this;
}

// The messages before a `close` or a fault may wait for a shared link that another worker or engine has.
bool Connection::can_move_while_closing() const {
  if (state_ != State::closing || closing_->cause().closed_by != Party::culvert) return false;
  const CloseReason reason = closing_->cause().reason;
  if (reason != CloseReason::close_step && std::ranges::count(kMovableFaults, reason) == 0) return false;
  const Flow& replies = relay_.flow(Direction::reply);
  return !closing_->resets() && (!replies.over() || replies.ended());
}

void Connection::take_replies(const OutletConfig& from, const Batch& replies) {
  if (idle_timer_ && from.traits.answers) idle_timer_->sides().note_reply(now());
  relay_.take_replies(from, replies);
  if (state_ == State::closing) wake();
  if (check_peers_at_ == kNever) wake_at(check_peers_at_ = now() + kFirstPeerCheck);
}

void Connection::begin_closing(CloseCause cause, bool reset, Duration stall_timeout) {
  if (state_ == State::closing) {
    if (closing_->escalate(reset, stall_timeout, now())) wake();
    return;
  }
  log::debug("connection {}: closing: {}{}{}", id, name_of(cause.reason), cause.detail.empty() ? "" : ": ",
             cause.detail);
  closing_ = std::make_unique<Closing>(std::move(cause), reset, stall_timeout, now());
  state_ = State::closing;
  wake();
}

void Connection::abort(CloseCause cause) {
  relay_.stop(Direction::request);
  relay_.stop(Direction::reply);
  begin_closing(std::move(cause), true, {});
}

void Connection::close_after_replies(CloseCause cause, bool reset) {
  relay_.stop(Direction::request);
  begin_closing(std::move(cause), reset, kStallTimeout);
}

void Connection::end(const CloseCause& cause, bool reset) {
  ConnectionInfo summary = info();
  summary.ending = cause;
  const bool resets_client = reset || relay_.resets_client();
  if (!resets_client && client_.channel.tls() && !handshake_) {
    client_.channel.finish(true);
    client_.channel.flush();
  }
  if (context.reads_until != kNever) context.coordinator.abandoned_bytes += client_.channel.unread();
  client_.channel.close(resets_client);
  relay_.close(cause, reset);
  if (cause.reason == CloseReason::script_error) context.trim_heap_soon();

  ++counters().closed[static_cast<size_t>(cause.reason)];
  if (const auto access_log = context.coordinator.access_log.load()) {
    access_log(summary);
  } else if (is_fault(cause.reason)) {
    log::warn("listener {}: closed connection {} from {}: {}{}{}", summary.listener, id, summary.client.to_string(),
              name_of(cause.reason), cause.detail.empty() ? "" : ": ", cause.detail);
  }
  context.closed.push_back(std::move(summary));
  delete this;
}

void Connection::shed() {
  abort({CloseReason::memory_limit, Party::culvert, fmt::format("it held {} bytes, among the most", held())});
  run();
}

void Connection::recover(const std::exception& error) {
  log::error("connection {}: {}", id, error.what());
  if (client_.admission) ++counters().closed[static_cast<size_t>(CloseReason::local_error)];
  delete this;
}

Origin Connection::origin(const Upstream& upstream) const {
  Origin origin{.key = stable_hash(client_.address.ip.bytes())};
  const UpstreamSpec& spec = *upstream.view(context.worker)->spec;
  if (spec.proxy_protocol) origin.proxied = client_.proxied();
  if (spec.has_same_port) origin.port = client_.reached_port();
  if (client_.asked_for_tls && !client_.channel.tls())
    origin.starttls = find_starttls(relay_.route()->settings.starttls);
  return origin;
}

size_t Connection::held() const {
  return client_.channel.held() + relay_.held() + (handshake_ ? handshake_->received.capacity() : 0);
}

ConnectionInfo Connection::info() const {
  // The relay counts these bytes once they have a route, which they may never get.
  const bool has_first_bytes = handshake_ && handshake_->has_access();
  return {.id = id,
          .client = client_.address,
          .listener = client_.admission.listener().name(),
          .server = outlets().name(),
          .started = started,
          .duration = now() - started,
          .requests = has_first_bytes ? Traffic{handshake_->received.size()} : relay_.traffic(Direction::request),
          .replies = relay_.traffic(Direction::reply),
          .buffered = held(),
          .sni = client_.server_name(),
          .route = relay_.route() ? relay_.route()->label : std::string(),
          .stale = std::string(relay_.why_stale())};
}

Mobility Connection::own_mobility() const {
  if (handshake_ && handshake_->is_broadcasting()) return Mobility::soon;
  const auto was_stopped = [this](Direction way) { return relay_.flow(way).over() && !relay_.flow(way).ended(); };
  const bool is_ending = state_ == State::closing || was_stopped(Direction::request) || was_stopped(Direction::reply);
  return std::max(is_ending && !can_move_while_closing() ? Mobility::ending : Mobility::now,
                  outlets().placement().mobility);
}

// Attached, it moves with its link, or once it has its replies.
Mobility Connection::mobility() const {
  return std::max(own_mobility(), outlets().placement().is_attached ? Mobility::soon : Mobility::now);
}

}  // namespace culvert
