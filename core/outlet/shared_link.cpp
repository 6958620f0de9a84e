#include "core/outlet/shared_link.h"

#include "core/connection/connection.h"
#include "core/outlet/pool.h"

namespace culvert {
namespace {

constexpr size_t kMostUnwritten = 256 * kKiB;
constexpr Duration kLeaseCheck = 250ms;
constexpr Duration kLeaseYield = 50ms;  // long enough for whoever wanted the lease to take it
// For the server to close its side. One that writes after we have closed is reset, with whatever it has not yet read.
constexpr Duration kFarewell = 1s;
constexpr Duration kOneWayFarewell = 30s;  // no reply has shown that all was read

}  // namespace

SharedLink::SharedLink(Pool& pool, Descriptor lease)
    : FramedLink(pool),
      pool_(pool),
      lease_(std::move(lease)),
      limit_(lease_ ? pool.view().sharing.connections : std::nullopt),
      matcher_(pool.protocol().id),
      lease_checked_(pool.now()) {}

SharedLink::~SharedLink() {
  while (!riders_.empty()) riders_.front().alight();
  // The lease must outlast the socket.
  close(true);
}

size_t SharedLink::room() const {
  if (!is_up() || retiring || is_suspect_ || channel.has_hung_up() || frames.bytes() >= kMostUnwritten) return 0;
  const SharedLimits& limits = pool_.view().sharing;
  size_t count = SIZE_MAX;
  if (!pool_.is_one_way()) {
    const size_t in_flight = std::min<size_t>(matcher_.in_flight(), limits.max_in_flight);
    count = std::min(limits.max_in_flight - in_flight, matcher_.free_ids());
  }
  if (limits.request_gap == Duration::zero()) return count;
  return pool_.now() < quiet_until_ ? 0 : std::min<size_t>(count, 1);
}

size_t SharedLink::load() const { return pool_.is_one_way() ? rider_count_ : matcher_.in_flight(); }

size_t SharedLink::submit(Multiplexed* from, const Batch& requests, Duration reply_timeout) {
  const Batch taken = head_of(requests, std::min(room(), requests.sizes.size()));
  if (taken.sizes.empty()) return 0;
  const TimePoint now = pool_.now();
  MutableBytes copies = frames.push(taken);
  if (!pool_.is_one_way()) {
    for (const uint32_t size : taken.sizes) {
      matcher_.add(from, copies.first(size), now, after(now, reply_timeout));
      copies = copies.subspan(size);
    }
  }
  if (from) from->board(*this, pool_.is_one_way() ? 0 : taken.sizes.size());
  quiet_until_ = after(now, pool_.view().sharing.request_gap);
  pool_.context.scheduler.wake_last(pool_);
  return taken.sizes.size();
}

void SharedLink::add_rider(Multiplexed& client) {
  riders_.push_back(client);
  ++rider_count_;
}

void SharedLink::remove_rider(Multiplexed& client, bool leaves_requests) {
  client.on_link.unlink();
  --rider_count_;
  if (leaves_requests) matcher_.forget(&client);
}

bool SharedLink::receive() {
  if (is_opening() && advance_opening()) return false;
  if (is_opening()) return true;
  read_replies(pool_.route(), *this);
  if (fault_.empty()) expire();
  if (fault_.empty() && !replies.over()) return true;

  if (fault_.empty()) {
    const CloseCause failure = channel.failed() ? channel.failure(Party::server) : CloseCause{};
    fault_ = failure.detail.empty() ? "the server closed the connection" : failure.detail;
  }
  if (matcher_.in_flight() > 0 || (pool_.is_one_way() && !channel.is_finished())) {
    log::warn("upstream {}: lost the shared connection to {} ({}); messages already sent on it may be lost",
              pool_.upstream().name, server()->name, fault_);
  }
  const bool is_cut_short = frames.is_inside_frame() || channel.backlog() > 0;
  fail({CloseReason::shared_link_failed, Party::server, fmt::format("{}: {}", server()->name, fault_)});
  channel.close(is_cut_short || !replies.ended());
  return false;
}

void SharedLink::take(size_t received, const RunResult& result) {
  if (received > 0) {
    heard_ = pool_.now();
    is_suspect_ = false;
  }
  if (pool_.is_one_way()) return;
  route_replies(result.out);
  if (!result.answer.empty() && frames.empty()) channel.send(result.answer);
  if (result.bad) {
    ++pool_.route().listener->share(pool_.context.worker).counters.flows[1].bad_frames;
    fault_ = fmt::format("bad reply at byte offset {}: {}", result.bad->offset, result.bad->cause);
  }
}

size_t SharedLink::requests_written() const {
  return matcher_.in_flight() - std::min(matcher_.in_flight(), frames.count() - (frames.is_inside_frame() ? 1 : 0));
}

// Neighbouring replies to one client go to it together.
void SharedLink::route_replies(const Batch& batch) {
  if (batch.sizes.empty()) return;
  const TimePoint now = pool_.now();
  UpstreamCounters& counters = pool_.upstream().counters(pool_.context.worker);
  // The bytes are the worker's or the flow's own, and ids are restored in place.
  char* at = const_cast<char*>(batch.wire.data());
  Requester* client = nullptr;
  Batch run;
  const auto deliver = [&] {
    if (client) static_cast<Multiplexed*>(client)->answer(run);
  };
  for (const uint32_t& size : batch.sizes) {
    const bool is_expected = matcher_.by_id() || requests_written() > 0;
    const std::optional<Request> request = is_expected ? matcher_.match({at, size}) : std::nullopt;
    if (request && !request->abandoned) {
      has_answered_ = true;
      counters.reply_time.add(microseconds_in(now - request->sent));
    } else {
      ++counters.unmatched_replies;
    }
    if (!is_expected) {
      fault_ = "a reply came that nobody asked for";
      log::warn("upstream {}: closing the shared connection to {}: {}", pool_.upstream().name, server()->name, fault_);
      break;
    }
    if (Requester* from = request ? request->from : nullptr; from != client || !from) {
      deliver();
      client = from;
      run = {Bytes(at, size).substr(0, 0), {&size, size_t{0}}};
    }
    run = {{run.wire.data(), run.wire.size() + size}, {run.sizes.data(), run.sizes.size() + 1}};
    at += size;
  }
  deliver();
  if (matcher_.in_flight() == 0) quiet_until_ = after(now, pool_.view().sharing.request_gap);
}

void SharedLink::expire() {
  if (!matcher_.by_id() && replies.is_inside_frame() && !replies.is_due() && requests_written() == 0) {
    fault_ = "a reply began that nobody asked for";
  }
  for (const Request& request : matcher_.expire(pool_.now())) {
    if (request.from) {
      static_cast<Multiplexed*>(request.from)
          ->fail({CloseReason::reply_timeout, Party::culvert, fmt::format("{} did not reply in time", server()->name)});
    }
    is_suspect_ |= heard_ <= request.sent;
    if (!matcher_.by_id()) fault_ = "a reply did not come in time, so later ones cannot be matched";
  }
}

bool SharedLink::transmit() {
  if (is_opening()) return !retiring;
  const bool was_full = frames.bytes() >= kMostUnwritten;
  frames.write_to(channel);
  if (was_full && frames.bytes() < kMostUnwritten) pool_.wake();
  if (lease_) watch_lease();
  retiring |= matcher_.worn_out() || channel.has_hung_up();
  if (is_suspect_ && matcher_.in_flight() == 0) return false;
  pool_.wake_at(matcher_.next_deadline());
  if (pool_.has_queue() && quiet_until_ > pool_.now()) pool_.wake_at(quiet_until_);
  return !retiring || wind_down();
}

// Another pool, or another process after an upgrade, may need this link's place within `connections`.
void SharedLink::watch_lease() {
  if (pool_.now() >= lease_checked_ + kLeaseCheck) {
    lease_checked_ = pool_.now();
    const bool is_about_to_move = pool_.context.moving && pool_.can_move();
    if (!is_about_to_move && pool_.context.coordinator.leases.is_wanted(server()->lease_key)) {
      retiring = is_wanted_elsewhere_ = true;
    }
  }
  pool_.wake_at(lease_checked_ + kLeaseCheck);
}

bool SharedLink::wind_down() {
  if (matcher_.in_flight() > 0 || !frames.empty()) return true;
  channel.finish(true);
  channel.flush();
  const Duration farewell = pool_.is_one_way() ? kOneWayFarewell : kFarewell;
  if (closes_at_ == kNever || (pool_.now() >= closes_at_ && channel.undelivered() > 0)) {
    closes_at_ = pool_.now() + farewell;
  }
  if (pool_.is_one_way()) closes_at_ = std::max(closes_at_, heard_ + farewell);
  pool_.wake_at(closes_at_);
  if (pool_.now() < closes_at_) return true;
  channel.close(false);
  return false;
}

TimePoint SharedLink::rest_until() const {
  if (is_wanted_elsewhere_) return pool_.now() + kLeaseYield;
  // Some servers close after every reply.
  return has_answered_ ? pool_.now() : FramedLink::rest_until();
}

bool SharedLink::has_undelivered() const {
  if (!pool_.is_one_way() || !is_up()) return false;
  const bool may_write_again = heard_ != TimePoint() && (retiring || pool_.context.stopping);
  return may_write_again || frames.bytes() + channel.undelivered() > 0;
}

void SharedLink::fail(const CloseCause& ending) {
  if (pool_.is_one_way()) return pool_.strand(frames);
  matcher_ = Matcher(pool_.protocol().id);
  while (!riders_.empty()) riders_.front().fail(ending);
}

Mobility SharedLink::mobility() const {
  Mobility least = Link::mobility();
  for (const Multiplexed& rider : riders_) least = std::max(least, rider.connection().own_mobility());
  return least;
}

void SharedLink::save(MigrationBatch& batch) {
  SharedLinkRecord record{.route = pool_.shared_route(),
                          .link = release(),
                          .lease = std::move(lease_),
                          .next_id = matcher_.next_id(),
                          .heard = heard_,
                          .quiet_until = quiet_until_};
  for (const Request& request : matcher_.requests()) {
    const uint64_t from = request.from ? static_cast<Multiplexed*>(request.from)->connection().id() : 0;
    record.requests.push_back(
        {from, request.sent, request.deadline, request.id, request.original_id, request.abandoned});
  }
  matcher_ = Matcher(pool_.protocol().id);
  while (!riders_.empty()) {
    Connection& connection = riders_.front().connection();
    if (pool_.is_one_way()) record.riders.push_back(connection.id());
    batch.connections.push_back(connection.depart());
  }
  batch.shared_links.push_back(std::move(record));
}

void SharedLink::restore(SharedLinkRecord& record, const std::map<uint64_t, Multiplexed*>& clients) {
  adopt(record.link, pool_.view());
  matcher_.set_next_id(record.next_id);
  heard_ = record.heard;
  quiet_until_ = record.quiet_until;
  const auto board = [&](uint64_t id, size_t requests) -> Multiplexed* {
    const auto found = clients.find(id);
    if (found == clients.end()) return nullptr;
    found->second->board(*this, requests);
    return found->second;
  };
  for (const RequestRecord& request : record.requests) {
    matcher_.restore({board(request.connection, 1), request.sent, request.deadline, request.id, request.original_id,
                      request.abandoned});
  }
  for (const uint64_t id : record.riders) board(id, 0);
}

}  // namespace culvert
