#include "core/proxy/dedicated.h"

#include "core/proxy/connection.h"

namespace culvert {
namespace {

// Keep-alive takes four system calls, which a short connection never needs.
constexpr Duration kKeepAliveAge = 500ms;

}  // namespace

Dedicated::Dedicated(Connection& connection) : connection_(connection), link_(connection) {}

void Dedicated::advance() {
  if (!link_.is_up()) connect();
  if (!link_.is_up()) return;
  link_.channel.flush();
  connection_.pump_replies(link_.channel);
  if (link_.channel.failed()) connection_.server_failed(link_.channel);
  if (!has_keep_alive_) keep_alive_when_due();
}

void Dedicated::connect() {
  Upstream& upstream = *connection_.route().upstream;
  if (!dialer_) dialer_ = std::make_unique<Dialer>(upstream, connection_.origin(upstream), kOff);
  if (std::optional<Ending> failure = dialer_->advance(link_)) connection_.abort(std::move(*failure));
  if (link_.is_up()) {
    dialer_.reset();
    connection_.active = connection_.now();
  }
}

void Dedicated::keep_alive_when_due() {
  const TimePoint due = connection_.started() + kKeepAliveAge;
  if (connection_.now() < due) return connection_.wake_at(due);
  link_.channel.keep_alive(connection_.route().settings.keepalive);
  has_keep_alive_ = true;
}

void Dedicated::review() {
  if (!link_.server()) return connection_.wake();
  const UpstreamView& view = *connection_.route().upstream->view(connection_.context.worker);
  if (const auto reason = view.evicts(*link_.server(), connection_.now())) connection_.abort({*reason});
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
  link_.adopt(record.links.front(), *connection_.route().upstream->view(connection_.context.worker));
}

}  // namespace culvert
