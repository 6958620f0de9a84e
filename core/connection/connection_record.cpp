// How a connection comes to a worker and leaves it.
#include <algorithm>

#include "core/connection/connection.h"

namespace culvert {

Connection::Connection(WorkerContext& home, ConnectionRecord& record)
    : Actor(home),
      id_(record.id),
      started_(record.started),
      identity_{record.client, record.dialled ? std::make_unique<Endpoint>(*record.dialled) : nullptr,
                std::move(record.admission)},
      client_(*this),
      traffic_{record.request_traffic, record.reply_traffic},
      server_ended_first_(record.server_ended_first) {
  context.connections.push_back(*this);
  client_.adopt(std::move(record.channel));
  ++context.connection_count;
  wake();
}

Connection& Connection::accept(WorkerContext& context, ConnectionRecord record,
                               const std::shared_ptr<const Frontend>& frontend) {
  record.started = context.scheduler.now();
  std::unique_ptr<Connection> connection(new Connection(context, record));
  ++connection->share().counters.accepted;
  const ListenerSpec& listener = *frontend->spec;
  if (listener.trusted_proxies || listener.tls || !frontend->routes.empty()) {
    connection->handshake_ = std::make_unique<ClientHandshake>(frontend, record.started);
  } else if (std::optional<CloseCause> refusal = admit(listener, connection->identity_)) {
    connection->begin_closing(std::move(*refusal), false, {});
  } else {
    connection->take_route(frontend->fallback);
  }
  return *connection.release();
}

Connection& Connection::resume(WorkerContext& context, ConnectionRecord record,
                               const std::shared_ptr<const Frontend>& frontend) {
  std::unique_ptr<Connection> connection(new Connection(context, record));
  connection->active = record.active;
  if (record.route) {
    connection->flow(Direction::request).restore(record.requests, connection->now());
    connection->flow(Direction::reply).restore(record.replies, connection->now());
    connection->take_route(std::move(record.route));
    connection->destination_->restore(record);
    for (size_t index = 0; index < std::min(record.mirrors.size(), connection->route_->mirrors.size()); ++index) {
      (*connection->mirrors_)[index]->restore(record.mirrors[index]);
    }
  } else if (frontend && record.handshake) {
    connection->handshake_ = std::make_unique<ClientHandshake>(frontend, *record.handshake, record.requests.unread);
  } else {
    connection->abort({CloseReason::no_route, Party::culvert, "its listener is gone"});
  }
  return *connection.release();
}

ConnectionRecord Connection::depart() {
  ConnectionRecord record{.id = id_,
                          .listener = identity_.admission.listener().name(),
                          .route = route_,
                          .client = identity_.client,
                          .started = started_,
                          .active = active,
                          .server_ended_first = server_ended_first_,
                          .requests = flow(Direction::request).save(now()),
                          .replies = flow(Direction::reply).save(now()),
                          .request_traffic = traffic_[0],
                          .reply_traffic = traffic_[1]};
  if (identity_.dialled) record.dialled = *identity_.dialled;
  if (handshake_) {
    record.handshake = handshake_->save();
    record.requests.unread = handshake_->received.view();
  }
  if (destination_) destination_->save(record);
  if (mirrors_) {
    for (const MirrorFeed::Handle& mirror : *mirrors_) record.mirrors.push_back(mirror->save());
  }
  record.channel = client_.release();
  // A handshake counts its client again.
  record.admission = handshake_ ? Admission() : std::move(identity_.admission);
  delete this;
  return record;
}

bool Connection::is_encrypted() const {
  if (client_.tls() || (handshake_ && handshake_->needs_tls())) return true;
  if (!route_) return false;
  const auto has_tls = [this](const auto& upstream) { return upstream && upstream->view(context.worker)->spec->tls; };
  return has_tls(route_->upstream) || std::ranges::any_of(route_->mirrors, has_tls);
}

Mobility Connection::own_mobility() const {
  if (is_encrypted()) return Mobility::never;
  const bool was_stopped = std::ranges::any_of(flows_, [](const Flow& flow) { return flow.over() && !flow.ended(); });
  Mobility least = closing_ || was_stopped ? Mobility::soon : Mobility::now;
  if (mirrors_) {
    for (const MirrorFeed::Handle& mirror : *mirrors_) least = std::max(least, mirror->mobility());
  }
  return least;
}

Mobility Connection::mobility() const {
  return std::max(own_mobility(), destination_ ? destination_->mobility() : Mobility::now);
}

}  // namespace culvert
