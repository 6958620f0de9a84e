// A connection's life while all goes well.
#include "core/connection/connection.h"

#include "core/base/hash.h"
#include "core/outlet/dedicated.h"
#include "core/outlet/echo.h"
#include "core/outlet/multiplexed.h"
#include "core/outlet/spread.h"

namespace culvert {
namespace {

std::unique_ptr<Destination> make_destination(Connection& connection) {
  switch (connection.route().spec.mode) {
    case Mode::connection:
      return std::make_unique<Dedicated>(connection);
    case Mode::spread:
      return std::make_unique<Spread>(connection);
    case Mode::multiplex:
      return std::make_unique<Multiplexed>(connection);
    case Mode::echo:
      break;
  }
  return std::make_unique<Echo>(connection);
}

// Frames tend to come in runs of one size, and a run is one addition.
void count_sizes(Histogram& histogram, std::span<const uint32_t> sizes) {
  for (size_t start = 0, end = 0; start < sizes.size(); start = end) {
    while (end < sizes.size() && sizes[end] == sizes[start]) ++end;
    histogram.add(sizes[start], end - start);
  }
}

}  // namespace

// One direction, as its flow sees it: counts what comes out of the pipeline and sends it on.
class Connection::Lane final : public Sink, public MessageObserver {
 public:
  // `source` is null for replies that were read elsewhere.
  Lane(Connection& connection, Direction direction, Channel* source)
      : connection_(connection), direction_(direction), source_(source) {}

  FlowContext context() {
    const bool is_request = direction_ == Direction::request;
    return {.actor = connection_,
            .pipeline = connection_.route_->pipeline(direction_),
            .workspace = connection_.context.workspaces.by_direction[static_cast<size_t>(direction_)],
            .sink = *this,
            .splice_to = is_request ? connection_.destination_->splice_target() : &connection_.client_,
            .key = is_request ? connection_.destination_->key() : nullptr,
            .observer = connection_.share().taps.empty() ? nullptr : this,
            .counters = &connection_.counters(direction_)};
  }

  Pause blocked() override {
    has_unsent_echo() = has_unsent_echo() && source_->backlog() > 0;
    if (has_unsent_echo()) return Pause::backlog;
    if (direction_ == Direction::request) return connection_.destination_->blocked();
    return connection_.client_.backlog() > 0 ? Pause::backlog : Pause::none;
  }

  void take(size_t received, const RunResult& result) override {
    if (direction_ == Direction::reply) {
      connection_.client_.send(result.out.wire);
    } else if (!result.out.wire.empty()) {
      connection_.destination_->take(result.out);
    }
    if (source_ && !result.answer.empty()) {
      source_->send(result.answer);
      has_unsent_echo() = true;
    }
    if (!result.mirrors.empty()) copy_to_mirrors(result.mirrors);

    connection_.count_bytes(direction_, received);
    connection_.traffic_[static_cast<size_t>(direction_)].messages += result.out.sizes.size();
    FlowCounters& counters = connection_.counters(direction_);
    counters.messages += result.out.sizes.size();
    counters.dropped += result.dropped;
    counters.mirror_dropped += result.not_mirrored;
    counters.bad_frames += result.skipped;
    count_sizes(counters.sizes, result.out.sizes);
    if (result.bad) {
      connection_.refuse_frame(
          direction_, {CloseReason::bad_frame, Party::culvert, connection_.note_bad_frame(direction_, *result.bad)});
    }
  }

  void observe(Bytes message) override {
    for (const auto& tap : connection_.share().taps) {
      tap->see(connection_.id_, connection_.identity_.client, direction_, message);
    }
  }

 private:
  // A peer may send keep-alives without reading their echoes.
  bool& has_unsent_echo() const { return connection_.has_unsent_echo_[static_cast<size_t>(direction_)]; }

  void copy_to_mirrors(std::span<const Batch> copies) const {
    const size_t first = direction_ == Direction::request ? 0 : connection_.mirrors_->size() - copies.size();
    for (size_t index = 0; index < copies.size(); ++index) (*connection_.mirrors_)[first + index]->take(copies[index]);
  }

  Connection& connection_;
  Direction direction_;
  Channel* source_;
};

Connection::~Connection() { --context.connection_count; }

void Connection::run() {
  client_.flush();
  if (handshake_ && !closing_) greet();
  if (destination_ && !(closing_ && closing_->patience == Duration::zero())) relay();
  if (!closing_ && is_complete()) {
    const bool was_cut = client_.input() == InputState::truncated || server_truncated_;
    return end(
        {was_cut ? CloseReason::truncated : CloseReason::closed, server_ended_first_ ? Party::server : Party::client},
        false);
  }
  if (destination_) {
    client_.flush();
    destination_->flush();
    if (client_.failed()) client_failed();
    if (route_->settings.frame_timeout != kOff) {
      check_frame_timeout(Direction::request);
      check_frame_timeout(Direction::reply);
    }
    if (route_->settings.idle_timeout != kOff && !closing_) check_idle_timeout();
  }
  if (closing_) {
    if (wind_down()) end(closing_->ending, closing_->reset);
  } else if (const auto worker = destination_ ? destination_->better_worker() : std::nullopt) {
    Coordinator& coordinator = context.coordinator;
    MigrationBatch batch;
    batch.connections.push_back(depart());
    coordinator.relocate(*worker, std::move(batch));
  }
}

void Connection::greet() {
  ClientHandshake::Outcome outcome = handshake_->advance(client_, identity_);
  if (auto* refusal = std::get_if<CloseCause>(&outcome)) return begin_closing(std::move(*refusal), false, {});
  if (auto* route = std::get_if<std::shared_ptr<const Route>>(&outcome)) {
    count_bytes(Direction::request, handshake_->received.size());
    flow(Direction::request).preload(std::move(handshake_->received));
    handshake_.reset();
    active = now();
    take_route(std::move(*route));
  }
}

void Connection::take_route(std::shared_ptr<const Route> route) {
  route_ = std::move(route);
  destination_ = make_destination(*this);
  if (route_->mirrors.empty()) return;
  mirrors_ = std::make_unique<std::vector<MirrorFeed::Handle>>();
  for (const auto& upstream : route_->mirrors) {
    mirrors_->push_back(MirrorFeed::Handle(new MirrorFeed(context, route_, mirrors_->size(), origin(*upstream))));
  }
}

void Connection::relay() {
  Flow& requests = flow(Direction::request);
  Flow& replies = flow(Direction::reply);
  destination_->advance();
  if (requests.has_work(&client_)) requests.pump(&client_, Lane(*this, Direction::request, &client_).context());
  if (replies.is_due() && route_->spec.mode != Mode::connection) {
    replies.pump(nullptr, Lane(*this, Direction::reply, nullptr).context());
    if (!replies.is_due()) wake();
  }

  // A stream that was cut short must not look complete, so a connection that will be reset passes no such end on.
  if (requests.ended()) {
    destination_->finish(client_.input() == InputState::ended);
  } else if (requests.over() && closing_ && !closing_->reset) {
    destination_->finish(true);
  }
  if (!replies.over() && !replies.is_due() && destination_->has_replied()) replies.end();
  if (replies.ended() && !client_.is_finished()) {
    server_ended_first_ = server_ended_first_ || !requests.over();
    client_.finish(!server_truncated_);
  }
}

bool Connection::is_complete() const {
  return flow(Direction::request).ended() && flow(Direction::reply).ended() && client_.backlog() == 0 &&
         !client_.failed() && destination_->has_delivered();
}

void Connection::pump_replies(Channel& server) {
  Flow& replies = flow(Direction::reply);
  if (replies.has_work(&server)) {
    replies.pump(&server, Lane(*this, Direction::reply, &server).context());
    server_truncated_ = server.input() == InputState::truncated;
    if (replies.ended() && !flow(Direction::request).over()) server_ended_first_ = true;
  } else if (closing_ && replies.over()) {
    server.discard();
  }
}

void Connection::take_replies(const Batch& replies) {
  if (replies.wire.empty() || !wants_replies()) return;
  Lane lane(*this, Direction::reply, nullptr);
  const Pipeline& pipeline = route_->pipeline(Direction::reply);
  const bool is_unchanged = pipeline.only_cuts() || pipeline.relays_bytes();
  if (is_unchanged && share().taps.empty()) return lane.take(replies.wire.size(), {.out = replies});
  count_bytes(Direction::reply, replies.wire.size());
  flow(Direction::reply).feed(replies.wire, lane.context());
}

Pause Connection::replies_blocked() const {
  if (client_.backlog() > 0) return Pause::backlog;
  return flow(Direction::reply).is_due() ? Pause::rate : Pause::none;
}

void Connection::count_bytes(Direction direction, size_t bytes) {
  traffic_[static_cast<size_t>(direction)].bytes += bytes;
  counters(direction).bytes += bytes;
}

void Connection::review() {
  if (destination_) destination_->review();
}

Origin Connection::origin(const Upstream& upstream) const {
  Origin origin{.key = stable_hash(identity_.client.ip.bytes())};
  if (identity_.client.known() && upstream.view(context.worker)->spec->proxy_protocol) {
    origin.proxied = {identity_.client, identity_.dialled ? *identity_.dialled : client_.local_endpoint()};
  }
  return origin;
}

size_t Connection::held() const {
  return client_.held() + flows_[0].held() + flows_[1].held() + (destination_ ? destination_->held() : 0) +
         (handshake_ ? handshake_->received.capacity() : 0);
}

ConnectionInfo Connection::info() const {
  return {.id = id_,
          .client = identity_.client,
          .listener = identity_.admission.listener().name(),
          .server = destination_ ? destination_->name() : std::string(),
          .started = started_,
          .duration = now() - started_,
          .requests = traffic_[0],
          .replies = traffic_[1],
          .buffered = held()};
}

}  // namespace culvert
