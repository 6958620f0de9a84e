#include "core/outlet/dedicated.h"

#include <cassert>
#include <memory>

namespace culvert {
namespace {

// Keep-alive takes four system calls, which a short connection never needs.
constexpr Duration kKeepAliveAge = 500ms;

}  // namespace

Dedicated::~Dedicated() {
  client().context.gauges.forget(&channel_);
  if (!is_connected()) std::destroy_at(&dialler_);
}

void Dedicated::advance() {
  if (!is_connected()) connect();
  if (!is_connected()) return;
  channel_.flush();
  read_replies();
  if (channel_.failed()) client().close_after_replies(channel_.failure(Party::server), true);
  if (!channel_.has_keep_alive()) keep_alive_when_due();
}

// Each server is tried once.
LinkPolicy Dedicated::dial_policy() const {
  return {.payload = LinkPolicy::Payload::nothing,
          .origin = client().origin(*config().upstream),
          .rest = kOff,
          .retires = false,
          .queue_timeout = config().spec.queue_timeout,
          .client = config().cutter ? 0 : client().id};
}

void Dedicated::make_dialler() {
  assert(!is_connected());
  dialler_ = std::make_unique<LinkSet>(client(), *config().upstream, dial_policy());
}

void Dedicated::drop_dialler() {
  if (!is_connected()) dialler_.reset();
}

void Dedicated::connect() {
  if (!dialler()) make_dialler();
  dialler()->advance();
  if (std::optional<CloseCause> failure = dialler()->connect()) return give_up(std::move(*failure));
  if (dialler()->links().empty() || !dialler()->links().back()->is_up()) return;
  set_server(dialler()->extract(*dialler()->links().back(), channel_));
  client().active = client().now();
}

void Dedicated::set_server(ServerRef server) {
  assert(!is_connected());
  std::destroy_at(&dialler_);
  std::construct_at(&reply_timer_);
  server_ = std::move(server);
}

void Dedicated::take(const Batch& requests) {
  channel_.send(requests.wire);
  count_sent(requests.wire.size(), config().has_messages ? requests.sizes.size() : 0);
}

void Dedicated::count_sent(size_t bytes, size_t messages) {
  if (!is_connected()) return;
  ServerStats::Part& stats = stats_of(*server_, client().context);
  stats.bytes.add(bytes);
  stats.messages.add(messages);
  reply_timer_.note_requests(messages, config().timed_replies, client().now());
}

void Dedicated::note_read(size_t replies) {
  if (!is_connected()) return;
  const TimePoint now = client().now();
  if (const auto time = reply_timer_.note_replies(replies, config().timed_replies, now)) {
    stats_of(*server_, client().context).add_reply(*time, now);
  }
}

void Dedicated::keep_alive_when_due() {
  const TimePoint due = client().started + kKeepAliveAge;
  if (client().now() < due) return client().wake_at(due);
  channel_.keep_alive(config().keepalive);
}

void Dedicated::flush() {
  if (!is_connected()) return;
  channel_.flush();
  WorkerContext& context = client().context;
  if (channel_.backlog() == 0 && context.gauges.empty()) return;
  context.gauges.set(&channel_, stats_of(*server_, context).backlog_bytes, channel_.backlog());
}

void Dedicated::review() {
  if (dialler()) dialler()->review();
  if (!is_connected()) return;
  const UpstreamView& view = *config().upstream->view(client().context.worker);
  if (const auto reason = view.evicts(*server_, client().now())) client().abort({*reason});
}

void Dedicated::follow(const OutletConfig& next) {
  if (channel_.has_keep_alive() && next.keepalive != config().keepalive) channel_.keep_alive(next.keepalive);
  if (next.upstream != config().upstream) drop_dialler();
  Outlet::follow(next);
}

Pause Dedicated::blocked() const {
  if (!is_connected()) return Pause::connecting;
  return channel_.backlog() > 0 ? Pause::backlog : Pause::none;
}

void Dedicated::finish(bool close_notify) {
  if (is_connected()) channel_.finish(close_notify);
}

TimePoint Dedicated::check_peer() {
  return is_connected() ? channel_.check_progress(config().keepalive).check_again : kNever;
}

void Dedicated::close(const CloseCause& /*cause*/, bool reset) {
  if (const TlsState* tls = channel_.tls(); tls && tls->was_refused()) {
    WorkerContext& context = client().context;
    add_strike(context, *config().upstream->view(context.worker), *server_, Strike::refused_certificate, tls->error());
  }
  drop_dialler();
  channel_.close(reset);
}

std::string Dedicated::name() const {
  if (is_connected()) return server_->label();
  return dialler() && !dialler()->links().empty() ? dialler()->links().back()->server().label() : std::string();
}

Placement Dedicated::placement() const { return {dialler() ? dialler()->mobility() : Mobility::now}; }

void Dedicated::save(OutletRecord& record) {
  if (dialler()) record.waiting_since = dialler()->waiting_since();
  if (!is_connected()) return;
  server_.note_departure();
  record.links.push_back({.server = server_->name, .channel = channel_.release()});
}

void Dedicated::restore(OutletRecord& record) {
  if (record.waiting_since) {
    make_dialler();
    dialler()->resume_waiting(*record.waiting_since);
  }
  if (record.links.empty()) return;
  LinkRecord& link = record.links.front();
  set_server(ServerRef::arrived(config().upstream->view(client().context.worker)->server_at(link.server)));
  channel_.adopt(std::move(link.channel));
}

}  // namespace culvert
