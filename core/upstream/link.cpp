#include "core/upstream/link.h"

#include "core/upstream/server_handshake.h"

namespace culvert {
namespace {

constexpr Duration kWorthWaitingFor = 250ms;

}  // namespace

struct Link::Dial {
  Upstream& upstream;
  Duration keepalive;
  ServerHandshake opening;
};

Link::Link(Actor& actor) : channel(actor) {}

Link::~Link() { close(true); }

void Link::dial(Upstream& upstream, size_t member, const std::optional<ProxiedAddresses>& proxied, Duration keepalive) {
  const UpstreamView& view = *upstream.view(channel.actor().context.worker);
  server_ = view.servers[member].server;
  ++server_->connections;
  // One dial finds out whether a server that failed is back. Others need not wait for it too.
  if (server_->down_until.load() != TimePoint())
    server_->down_until = channel.actor().now() + Server::kDownAfterFailure;
  dial_ = std::make_unique<Dial>(
      Dial{upstream, keepalive,
           ServerHandshake(channel, *view.spec, view.servers[member], proxied, view.spec->connect_timeout)});
}

std::optional<Link::Failure> Link::advance_opening() {
  if (!dial_->opening.advance()) return std::nullopt;
  if (const std::optional<CloseCause>& ending = dial_->opening.failure()) {
    Failure failure{*ending, dial_->opening.lacks_descriptor()};
    note_failure(*ending);
    close(true);
    return failure;
  }
  const Actor& actor = channel.actor();
  ++server_->connects;
  server_->last_dial_failed = false;
  if (server_->down_until.load() != TimePoint() && server_->down_until.exchange({}) != TimePoint()) {
    log::info("upstream {}: server {} is up", dial_->upstream.name, server_->name);
  }
  dial_->upstream.counters(actor.context.worker)
      .connect_time.add(microseconds_in(actor.now() - dial_->opening.started()));
  if (dial_->keepalive != kOff) channel.keep_alive(dial_->keepalive);
  dial_.reset();
  return std::nullopt;
}

void Link::note_failure(const CloseCause& ending) {
  WorkerContext& context = channel.actor().context;
  const TimePoint now = context.scheduler.now();
  const Upstream& upstream = dial_->upstream;
  if (ending.reason == CloseReason::local_error) {
    if (context.local_faults.allows(now)) {
      log::warn("upstream {}: a local fault keeps us from {}: {}", upstream.name, server_->name, ending.detail);
    }
    return;
  }
  ++server_->connect_failures;
  server_->last_dial_failed = true;
  server_->set_last_error(ending.detail);
  const UpstreamSpec& spec = *upstream.view(context.worker)->spec;
  if (spec.health) return;
  const TimePoint before = server_->down_until.exchange(now + Server::kDownAfterFailure);
  if (before == TimePoint())
    log::warn("upstream {}: server {} is down: {}", upstream.name, server_->name, ending.detail);
  if (before <= now && spec.close_on_down) context.coordinator.servers_changed();
}

void Link::close(bool reset) {
  dial_.reset();
  channel.close(reset);
  if (server_) --server_->connections;
  server_.reset();
}

Mobility Link::mobility() const {
  if (channel.tls()) return Mobility::never;
  const bool is_young = dial_ && channel.actor().now() < dial_->opening.started() + kWorthWaitingFor;
  return is_young ? Mobility::soon : Mobility::now;
}

LinkRecord Link::release() {
  LinkRecord record{.server = server_->name, .channel = channel.release()};
  close(false);
  return record;
}

void Link::adopt(LinkRecord& record, const UpstreamView& view) {
  server_ = view.server_at(record.server);
  ++server_->connections;
  channel.adopt(std::move(record.channel));
}

}  // namespace culvert
