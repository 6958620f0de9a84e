// The ways in which a connection ends.
#include <algorithm>

#include "core/connection/connection.h"

namespace culvert {
namespace {

// How long a closing connection waits for a peer that takes none of what is left for it.
constexpr Duration kPatienceAfterAbort = 3s;  // by the client, which has thus given its requests up
constexpr Duration kPatience = 30s;
constexpr Duration kLastReplies = 1s;

// These are logged even with the access log off.
bool is_fault(CloseReason reason) {
  using enum CloseReason;
  constexpr std::array kFaults{frame_timeout,    handshake_timeout, reply_timeout, bad_frame,   bad_proxy_header,
                               bad_client_hello, tls_error,         slow_client,   memory_limit};
  return std::ranges::find(kFaults, reason) != kFaults.end();
}

}  // namespace

// The first cause is the one that is logged. A later one can only make the end quicker or harder.
void Connection::begin_closing(CloseCause ending, bool reset, Duration patience) {
  if (!closing_) {
    closing_ = std::make_unique<Closing>(Closing{std::move(ending), reset, patience, now(), now() + patience});
    wake();
  } else if (patience < closing_->patience) {
    closing_->patience = patience;
    closing_->deadline = std::min(closing_->deadline, now() + patience);
    wake();
  }
  closing_->reset |= reset;
}

void Connection::abort(CloseCause ending) {
  flow(Direction::request).stop();
  flow(Direction::reply).stop();
  begin_closing(std::move(ending), true, {});
}

void Connection::turn_away(CloseCause ending) {
  flow(Direction::request).stop();
  begin_closing(std::move(ending), false, kPatience);
  wake();
}

void Connection::client_failed() {
  if (!flow(Direction::reply).over() || !closing_) flow(Direction::reply).stop();
  const bool awaits_replies =
      route_->spec.mode == Mode::multiplex && route_->spec.multiplex.match != MultiplexSpec::Match::none;
  if (awaits_replies) return abort(client_.failure(Party::client));
  begin_closing(client_.failure(Party::client), true, client_.failed_after_end() ? kPatience : kPatienceAfterAbort);
}

void Connection::server_failed(const Channel& server) {
  flow(Direction::request).stop();
  begin_closing(server.failure(Party::server), true, kPatience);
}

std::string Connection::note_bad_frame(Direction direction, const BadFrame& frame) {
  ++counters(direction).bad_frames;
  return fmt::format("bad {} at byte offset {}: {}", kDirectionNames[static_cast<size_t>(direction)], frame.offset,
                     frame.cause);
}

void Connection::refuse_frame(Direction direction, CloseCause ending) {
  if (direction == Direction::reply) flow(Direction::reply).stop();
  turn_away(std::move(ending));
}

void Connection::check_frame_timeout(Direction direction) {
  const TimePoint deadline = after(flow(direction).frame_started(), route_->settings.frame_timeout);
  if (now() < deadline) return wake_at(deadline);
  refuse_frame(direction, {CloseReason::frame_timeout, Party::culvert,
                           fmt::format("the {} at byte offset {} was not finished in time",
                                       kDirectionNames[static_cast<size_t>(direction)], flow(direction).offset())});
}

// A peer that reads slowly from the kernel's queue causes no event for a long time, yet is not idle.
void Connection::check_idle_timeout() {
  const Duration timeout = route_->settings.idle_timeout;
  if (!idleness_) idleness_ = std::make_unique<Idleness>();
  const TimePoint look = std::max(idleness_->next_look, after(active, timeout / 8));
  if (now() < look) return wake_at(look);

  const size_t undelivered = client_.undelivered() + destination_->undelivered();
  if (std::exchange(idleness_->undelivered, undelivered) != undelivered ||
      std::ranges::any_of(flows_, &Flow::is_held_back))
    active = now();
  const TimePoint deadline = after(active, timeout);
  if (now() >= deadline) {
    const bool cuts_stream = undelivered > 0 || flows_[0].is_due() || flows_[1].is_due();
    return begin_closing({CloseReason::idle_timeout}, cuts_stream, {});
  }
  idleness_->next_look = undelivered > 0 ? std::min(deadline, after(now(), timeout / 8)) : deadline;
  wake_at(idleness_->next_look);
}

// Whether it is time to close. A close discards what the kernel has not delivered, and the kernel sends no event for
// that, so this looks again after a wait that grows.
bool Connection::wind_down() {
  Closing& closing = *closing_;
  if (closing.patience == Duration::zero()) return true;
  Flow& requests = flow(Direction::request);
  Flow& replies = flow(Direction::reply);
  if (requests.over()) client_.discard();

  const size_t for_server = destination_->undelivered();
  const size_t for_client = client_.undelivered();
  const bool has_delivered_requests = requests.over() && for_server == 0;
  if (has_delivered_requests && !closing.reset)
    closing.replies_until = std::min(closing.replies_until, now() + kLastReplies);
  if (now() >= closing.replies_until) replies.stop();
  if (has_delivered_requests && replies.over() && for_client == 0) return true;

  const Traffic& traffic = traffic_[has_delivered_requests ? 1 : 0];
  const std::array<uint64_t, 2> progress{has_delivered_requests ? for_client : for_server,
                                         traffic.bytes + traffic.messages};
  if (std::exchange(closing.progress, progress) != progress) closing.deadline = now() + closing.patience;
  if (now() >= closing.deadline) {
    closing.reset = true;
    return true;
  }
  wake_at(now() + std::clamp<Duration>((now() - closing.began) / 4, 1ms, 100ms));
  return false;
}

void Connection::end(const CloseCause& ending, bool reset) {
  ConnectionInfo summary = info();
  summary.ending = ending;
  if (!reset && client_.tls() && !handshake_) {
    client_.finish(true);
    client_.flush();
  }
  client_.close(reset);
  if (destination_) destination_->close(reset);

  ++share().counters.closed[static_cast<size_t>(ending.reason)];
  if (const auto access_log = context.coordinator.access_log.load(); access_log && log::enabled(log::Level::info)) {
    access_log(summary);
  } else if (is_fault(ending.reason)) {
    log::warn("listener {}: closed connection {} from {}: {}{}{}", summary.listener, id_, summary.client.to_string(),
              name_of(ending.reason), ending.detail.empty() ? "" : ": ", ending.detail);
  }
  context.closed.push_back(std::move(summary));
  delete this;
}

void Connection::shed() {
  abort({CloseReason::memory_limit, Party::culvert, fmt::format("it held {} bytes, among the most", held())});
  run();
}

void Connection::recover(const std::exception& error) {
  log::error("connection {}: {}", id_, error.what());
  ++share().counters.closed[static_cast<size_t>(CloseReason::local_error)];
  delete this;
}

}  // namespace culvert
