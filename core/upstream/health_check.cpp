#include "core/upstream/health_check.h"

#include "core/pipeline/template.h"
#include "core/protocol/frame_codec.h"

namespace culvert {
namespace {

constexpr Duration kSharedCheckWatch = 10ms;
// For the body behind an HTTP status. It may say why, and servers log an error if they cannot write it.
constexpr Duration kBodyWait = 100ms;

// The upstream's `link.open`, in the framing of its links.
std::vector<HealthCheck::Exchange> sign_on_of(const UpstreamView& view, Message::Memory& memory) {
  std::vector<HealthCheck::Exchange> steps;
  const std::vector<WireProtocol>& wires = view.limits.protocols;
  if (!view.spec->link || wires.empty() || !wires.front().requests) return steps;
  const FramingSpec framing{wires.front().requests->format, kLargestMaxLength};
  FieldSet fields(view.limits.fields);
  for (const ExchangeSpec& step : view.spec->link->open) {
    std::string text;
    Template::for_message(step.send, fields, protocol_of(framing)).render({{}, memory}, kLargestMaxLength, text);
    FrameWriter frame;
    frame.reset({0, kLargestMaxLength});
    if (!step.send.empty()) FrameCodec(framing, Direction::request).encode(text, frame);
    steps.push_back({std::string(frame.wire()), step.expect});
  }
  return steps;
}

}  // namespace

HealthCheck::HealthCheck(WorkerContext& home, std::shared_ptr<Upstream> upstream, std::shared_ptr<Server> server)
    : Actor(home), upstream_(std::move(upstream)), server_(std::move(server)), channel_(*this) {
  context.health_checks.push_back(*this);
  wake();
}

bool HealthCheck::is_needed() const {
  return !view().removed && view().spec->health && view().servers.index_of(*server_);
}

HealthSpec HealthCheck::wanted() const {
  HealthSpec check = *view().spec->health;
  if (member().health_port) check.port = member().health_port;
  return check;
}

void HealthCheck::review() {
  if (is_needed() && wanted() == health_ && server_->health != Health::unchecked) return;
  if (!channel_.is_open() && delegated_ == SharedCheck::none) due_at_ = now();
  wake();
}

void HealthCheck::run() {
  if (!is_needed()) {
    delete this;
    return;
  }
  if (delegated_ == SharedCheck::none && !channel_.is_open() && now() >= due_at_) begin();
  if (delegated_ != SharedCheck::none) await_link();
  if (handshake_ || channel_.is_open()) advance();
  wake_at(due_at_);
}

void HealthCheck::begin() {
  const UpstreamSpec& spec = *view().spec;
  health_ = wanted();
  began_ = now();
  due_at_ = after(after(now(), health_.timeout), spec.connect_delay);
  const bool has_own_port = health_.port && *health_.port != server_->address.port && !server_->address.needs_dns();
  // A server that wants a sign-on answers nothing before it.
  const bool signs_on = !has_own_port && !health_.send.empty();
  steps_ = signs_on ? sign_on_of(view(), context.workspaces.inspection) : std::vector<Exchange>();
  steps_.push_back({request(has_own_port), health_.expect});
  if (const std::optional<uint32_t> limit = view().limits.connections; limit && !has_own_port) {
    lease_ = context.coordinator.leases.take(server_->lease_keys, *limit);
    if (!lease_) return errno == EAGAIN ? delegate() : rest();
  }
  lease_request_ = {};
  dial(has_own_port);
}

std::string HealthCheck::request(bool has_own_port) const {
  if (health_.http.empty()) return health_.send;
  const Address& address = server_->address;
  const std::optional<TlsClientSpec>& tls = health_.overrides_tls || has_own_port ? health_.tls : view().spec->tls;
  std::string host = tls && tls->server_name ? *tls->server_name : member().host;
  if (host.empty() && address.kind != Address::Kind::path) host = address.ip.to_string();
  return http_check_request(health_, host, health_.port.value_or(address.port), tls.has_value());
}

void HealthCheck::dial(bool has_own_port) {
  const Address& address = server_->address;
  if (has_own_port) {
    handshake_.emplace(channel_, SocketAddress(Address::of({address.ip, *health_.port})), view().spec->source_ip,
                       health_.timeout);
  } else {
    handshake_.emplace(channel_, view(), member(), Origin(), health_.timeout);
  }
  handshake_->skip_queue();
  if (health_.overrides_tls) handshake_->set_tls(view().check_tls, health_.tls ? health_.tls->starttls : "", member());
  // Version 1 has no LOCAL, and servers such as Postfix refuse its UNKNOWN.
  const bool sends_v1 = !has_own_port && view().spec->proxy_protocol == ProxyVersion::v1;
  if (sends_v1 && address.kind != Address::Kind::path && channel_.is_open()) {
    const ProxiedAddresses own{channel_.local_endpoint(), {address.ip, address.port}};
    handshake_->set_header(make_proxy_header(ProxyVersion::v1, own));
  }
}

// Only a server that is up has links to carry a check.
void HealthCheck::delegate() {
  if (health_.send.empty() || server_->health != Health::passing || server_->connections == 0)
    return judge_by_traffic();
  server_->exchange_check_answer({});
  server_->shared_check = delegated_ = SharedCheck::wanted;
  due_at_ = after(now() + Server::kSharedCheckPoll, health_.timeout);
}

void HealthCheck::await_link() {
  SharedCheck state = server_->shared_check;
  if (std::exchange(delegated_, state) != state && state == SharedCheck::sent) due_at_ = after(now(), health_.timeout);
  if (state == SharedCheck::sent) due_at_ = std::max(due_at_, after(server_->shared_check_postponed, health_.timeout));
  const bool is_under_way = state == SharedCheck::wanted || state == SharedCheck::sent;
  if ((is_under_way && now() < due_at_) || !server_->shared_check.compare_exchange_strong(state, SharedCheck::none)) {
    return wake_at(now() + kSharedCheckWatch);
  }
  delegated_ = SharedCheck::none;
  switch (state) {
    case SharedCheck::none:  // its link has ended
      return rest();
    case SharedCheck::wanted:
      return judge_by_traffic();
    case SharedCheck::sent:
      return conclude(with_answer("the expected answer did not come in time", server_->exchange_check_answer({})));
    case SharedCheck::passed:
      return conclude(std::nullopt);
    case SharedCheck::failed:
      return conclude(with_answer("the expected answer did not come over the shared connection",
                                  server_->exchange_check_answer({})));
  }
}

// With no place for a check, the connections that fill the places speak for the server. A failing one has none of
// ours, so the places are another process's, which must yield one or the server could never come back here.
void HealthCheck::judge_by_traffic() {
  if (server_->health == Health::failing) {
    if (!lease_request_) lease_request_ = context.coordinator.leases.want(server_->lease_keys);
    due_at_ = now() + Leases::kRetry;
    return;
  }
  lease_request_ = {};
  conclude(server_->last_dial_failed ? std::optional<std::string>("the last connect failed") : std::nullopt);
}

void HealthCheck::advance() {
  if (handshake_) {
    if (!handshake_->advance()) return;
    if (const std::optional<CloseCause>& failure = handshake_->failure()) {
      return failure->reason == CloseReason::local_error ? rest() : conclude(failure->detail);
    }
    handshake_.reset();
    if (lease_) server_->last_dial_failed = false;
    ask();
  }
  converse();
}

void HealthCheck::ask() {
  answer_ = health_.http.empty() ? CheckAnswer(steps_.front().expect) : CheckAnswer::of_http(health_);
  channel_.send(steps_.front().send);
}

void HealthCheck::converse() {
  channel_.flush();
  if (channel_.can_read() && !answer_.is_complete()) {
    const MutableBytes scratch = context.scratch();
    answer_.take({scratch.data(), channel_.read(scratch)});
    if (channel_.can_read()) wake();
  }
  const CheckAnswer::Verdict verdict = answer_.verdict();
  const bool has_ended = channel_.input() != InputState::open;
  if (!health_.http.empty() && verdict != CheckAnswer::Verdict::open) due_at_ = std::min(due_at_, now() + kBodyWait);
  const bool is_answered = verdict == CheckAnswer::Verdict::passed && channel_.backlog() == 0;
  if (is_answered && steps_.size() > 1) {
    const std::string rest(answer_.rest());
    steps_.erase(steps_.begin());
    ask();
    answer_.take(rest);
    return converse();
  }
  if (!has_ended && now() < due_at_ && !(answer_.is_complete() && channel_.backlog() == 0)) return;
  if (is_answered) return conclude(std::nullopt);
  std::string cause = channel_.failed() ? channel_.failure(Party::server).detail : "";
  if (cause.empty()) {
    cause =
        has_ended ? "it closed the connection without the expected answer" : "the expected answer did not come in time";
  }
  conclude(answer_.failure(cause));
}

void HealthCheck::conclude(const std::optional<std::string>& error) {
  log::debug("upstream {}: the check of {} {}", upstream_->name, server_->label(),
             error ? "failed: " + *error : "passed");
  if (error) server_->set_last_error("health check: " + *error);
  if (!error && !server_->last_dial_failed) server_->has_recovered = true;
  const Health before = server_->health;
  const Health health = streak_.next(before, !error, health_.rise, health_.fall);
  if (health != before) {
    if (before != Health::unchecked || server_->returned_at.load() != TimePoint()) server_->returned_at = now();
    server_->health = health;
    if (error) {
      log::warn("upstream {}: server {} is down: health check: {}", upstream_->name, server_->label(), *error);
      context.coordinator.note_server_down();
    } else {
      log::info("upstream {}: server {} is up", upstream_->name, server_->label());
    }
    view().elect(now());
    context.coordinator.servers_changed();
  }
  rest();
}

void HealthCheck::rest() {
  if (channel_.is_open() && !handshake_) {
    channel_.finish(true);
    channel_.flush();
    channel_.discard();
  }
  handshake_.reset();
  channel_.close(false);
  lease_ = {};
  answer_ = CheckAnswer();
  if (server_->is_awaited.exchange(false)) {
    view().elect(now());
    context.coordinator.servers_changed();
  }
  due_at_ = std::max(after(began_, health_.interval), now() + 1ms);
}

void HealthCheck::recover(const std::exception& /*error*/) {
  rest();
  wake_at(due_at_);
}

}  // namespace culvert
