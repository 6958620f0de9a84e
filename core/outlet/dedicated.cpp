#include "core/outlet/dedicated.h"

namespace culvert {
namespace {

// Keep-alive takes four system calls, which a short connection never needs.
constexpr Duration kKeepAliveAge = 500ms;

}  // namespace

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
          .queue_timeout = config().spec.queue_timeout};
}

void Dedicated::connect() {
  if (!dialler_) dialler_ = std::make_unique<LinkSet>(client(), *config().upstream, dial_policy());
  dialler_->advance();
  if (std::optional<CloseCause> failure = dialler_->connect()) return give_up(std::move(*failure));
  if (dialler_->links().empty() || !dialler_->links().back()->is_up()) return;
  server_ = dialler_->extract(*dialler_->links().back(), channel_);
  dialler_.reset();
  client().active = client().now();
}

void Dedicated::keep_alive_when_due() {
  const TimePoint due = client().started + kKeepAliveAge;
  if (client().now() < due) return client().wake_at(due);
  channel_.keep_alive(config().keepalive);
}

void Dedicated::flush() {
  if (is_connected()) channel_.flush();
}

void Dedicated::review() {
  if (dialler_) dialler_->review();
  if (!is_connected()) return;
  const UpstreamView& view = *config().upstream->view(client().context.worker);
  if (const auto reason = view.evicts(*server_, client().now())) client().abort({*reason});
}

void Dedicated::follow(const OutletConfig& next) {
  if (channel_.has_keep_alive() && next.keepalive != config().keepalive) channel_.keep_alive(next.keepalive);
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
  dialler_.reset();
  channel_.close(reset);
}

std::string Dedicated::name() const {
  if (is_connected()) return server_->label();
  return dialler_ && !dialler_->links().empty() ? dialler_->links().back()->server().label() : std::string();
}

Placement Dedicated::placement() const { return {dialler_ ? dialler_->mobility() : Mobility::now}; }

void Dedicated::save(OutletRecord& record) {
  if (dialler_) record.waiting_since = dialler_->waiting_since();
  if (!is_connected()) return;
  server_.note_departure();
  record.links.push_back({.server = server_->name, .channel = channel_.release()});
}

void Dedicated::restore(OutletRecord& record) {
  if (record.waiting_since) {
    dialler_ = std::make_unique<LinkSet>(client(), *config().upstream, dial_policy());
    dialler_->resume_waiting(*record.waiting_since);
  }
  if (record.links.empty()) return;
  LinkRecord& link = record.links.front();
  server_ = ServerRef::arrived(config().upstream->view(client().context.worker)->server_at(link.server));
  channel_.adopt(std::move(link.channel));
}

}  // namespace culvert
