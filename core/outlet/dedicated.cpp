#include "core/outlet/dedicated.h"

#include "core/connection/connection.h"

namespace culvert {
namespace {

// Keep-alive takes four system calls, which a short connection never needs.
constexpr Duration kKeepAliveAge = 500ms;

}  // namespace

Dedicated::Dedicated(Connection& connection) : link_(connection) {}

Connection& Dedicated::connection() const { return static_cast<Connection&>(link_.channel.actor()); }

void Dedicated::advance() {
  if (!link_.is_up()) connect();
  if (!link_.is_up()) return;
  link_.channel.flush();
  connection().pump_replies(link_.channel);
  if (link_.channel.failed()) connection().server_failed(link_.channel);
  if (!link_.channel.has_keep_alive()) keep_alive_when_due();
}

void Dedicated::connect() {
  Upstream& upstream = *connection().route().upstream;
  if (!dialer_) dialer_ = std::make_unique<Dialer>(upstream, connection().origin(upstream), kOff);
  if (std::optional<CloseCause> failure = dialer_->advance(link_)) connection().abort(std::move(*failure));
  if (link_.is_up()) {
    dialer_.reset();
    connection().active = connection().now();
  }
}

void Dedicated::keep_alive_when_due() {
  const TimePoint due = connection().started() + kKeepAliveAge;
  if (connection().now() < due) return connection().wake_at(due);
  link_.channel.keep_alive(connection().route().settings.keepalive);
}

void Dedicated::review() {
  if (!link_.server()) return connection().wake();
  const UpstreamView& view = *connection().route().upstream->view(connection().context.worker);
  if (const auto reason = view.evicts(*link_.server(), connection().now())) connection().abort({*reason});
}

Pause Dedicated::blocked() const {
  if (!link_.is_up()) return Pause::connecting;
  return link_.channel.backlog() > 0 ? Pause::backlog : Pause::none;
}

void Dedicated::finish(bool close_notify) {
  if (link_.is_up()) link_.channel.finish(close_notify);
}

void Dedicated::flush() {
  if (link_.is_up()) link_.channel.flush();
}

std::string Dedicated::name() const { return link_.server() ? link_.server()->name : std::string(); }

void Dedicated::save(ConnectionRecord& record) {
  if (link_.is_up()) record.links.push_back(link_.release());
  link_.close(false);
}

void Dedicated::restore(ConnectionRecord& record) {
  if (record.links.empty()) return;
  link_.adopt(record.links.front(), *connection().route().upstream->view(connection().context.worker));
}

}  // namespace culvert
