#include "core/outlet/shared_link.h"

#include <algorithm>

#include "core/outlet/pool.h"

namespace culvert {
namespace {

constexpr size_t kMostUnwritten = 256 * kKiB;

}  // namespace

SharedLink::SharedLink(LinkSet& set, Pool& pool) : Link(set), pool_(pool), matcher_(pool.config().wire.id) {}

SharedLink::~SharedLink() {
  while (!clients_.empty()) clients_.front().detach();
}

bool SharedLink::is_one_way() const { return pool_.config().wire.one_way; }

size_t SharedLink::room() const {
  if (state() != State::open || is_silent_ || channel_.has_hung_up() || frames_.bytes() >= kMostUnwritten) return 0;
  const SharedLimits& limits = set_.view().limits;
  size_t count = SIZE_MAX;
  if (!is_one_way()) {
    const size_t in_flight = std::min<size_t>(matcher_.in_flight(), limits.max_in_flight);
    count = std::min(limits.max_in_flight - in_flight, matcher_.free_ids());
  }
  if (limits.request_gap == Duration::zero()) return count;
  return pool_.now() < quiet_until_ ? 0 : std::min<size_t>(count, 1);
}

size_t SharedLink::submit(Multiplex* from, const Batch& requests, Duration reply_timeout) {
  const Batch taken = head_of(requests, std::min(room(), requests.sizes.size()));
  if (taken.sizes.empty()) return 0;
  const TimePoint now = pool_.now();
  MutableBytes copies = frames_.push(taken);
  if (!is_one_way()) {
    for (const uint32_t size : taken.sizes) {
      matcher_.add(from, copies.first(size), now, after(now, reply_timeout));
      copies = copies.subspan(size);
    }
  }
  if (from) from->attach(*this, is_one_way() ? 0 : taken.sizes.size());
  was_full_ = frames_.bytes() >= kMostUnwritten;
  quiet_until_ = after(now, set_.view().limits.request_gap);
  pool_.context.scheduler.wake_last(pool_);
  return taken.sizes.size();
}

void SharedLink::add_client(Multiplex& client) {
  clients_.push_back(client);
  ++client_count_;
}

void SharedLink::remove_client(Multiplex& client, bool leaves_requests) {
  client.on_link.unlink();
  --client_count_;
  if (leaves_requests) matcher_.forget(&client);
}

const Pipeline* SharedLink::reply_cutter() const { return &*pool_.config().cutter; }

void SharedLink::take_output(size_t received, const RunResult& result) {
  if (received > 0) {
    heard_ = pool_.now();
    is_silent_ = false;
  }
  if (is_one_way()) return;
  route_replies(result.out);
  if (!result.keep_alives.empty() && frames_.empty()) channel_.send(result.keep_alives);
  if (!result.bad) return;
  fail(note_bad_frame(pool_.config().counters(pool_.context.worker, Direction::reply), Direction::reply, *result.bad));
}

size_t SharedLink::requests_written() const {
  return matcher_.in_flight() - std::min(matcher_.in_flight(), frames_.count() - (frames_.is_inside_frame() ? 1 : 0));
}

// Neighbouring replies to one client go to it together.
void SharedLink::route_replies(const Batch& batch) {
  if (batch.sizes.empty()) return;
  const TimePoint now = pool_.now();
  UpstreamCounters& counters = set_.upstream().counters(pool_.context.worker);
  // The bytes are the worker's or the flow's own, and ids are restored in place.
  char* at = const_cast<char*>(batch.wire.data());
  Requester* client = nullptr;
  Batch run;
  const auto deliver = [&] {
    if (client) static_cast<Multiplex*>(client)->answer(run);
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
      constexpr std::string_view kCause = "a reply came that nobody asked for";
      fail(std::string(kCause));
      log::warn("upstream {}: closing the shared connection to {}: {}", set_.upstream().name, server().name, kCause);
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
  if (matcher_.in_flight() == 0) quiet_until_ = after(now, set_.view().limits.request_gap);
}

void SharedLink::after_read() {
  if (!matcher_.by_id() && replies_.is_inside_frame() && !replies_.is_due() && requests_written() == 0) {
    fail("a reply began that nobody asked for");
  }
  for (const Request& request : matcher_.expire(pool_.now())) {
    if (request.from) {
      static_cast<Multiplex*>(request.from)
          ->fail({CloseReason::reply_timeout, Party::culvert, fmt::format("{} did not reply in time", server().name)});
    }
    is_silent_ |= heard_ <= request.sent;
    if (!matcher_.by_id()) fail("a reply did not come in time, so later ones cannot be matched");
  }
  if (is_silent_ && !awaits_replies()) fail("it was silent for a whole reply_timeout");
}

void SharedLink::after_write() {
  const bool is_full = frames_.bytes() >= kMostUnwritten;
  if (std::exchange(was_full_, is_full) && !is_full) pool_.wake();
  pool_.wake_at(matcher_.next_deadline());
  if (pool_.has_queue() && quiet_until_ > pool_.now()) pool_.wake_at(quiet_until_);
}

// One-way clients go on, over another link.
void SharedLink::lost(const CloseCause& cause) {
  const bool is_fault = cause.reason == CloseReason::shared_link_failed;
  if (is_fault && (awaits_replies() || is_one_way())) {
    log::warn("upstream {}: lost the shared connection to {} ({}); messages already sent on it may be lost",
              set_.upstream().name, server().name, cause.detail);
  }
  if (is_one_way()) return;
  matcher_ = Matcher(pool_.config().wire.id);
  CloseCause for_clients = cause;
  if (is_fault) for_clients.detail.insert(0, server().name + ": ");
  while (!clients_.empty()) clients_.front().fail(for_clients);
}

bool SharedLink::has_undelivered() const {
  if (!is_one_way() || !is_up()) return false;
  const bool may_write_again =
      heard_ != TimePoint() && (state() != State::open || pool_.context.phase == WorkerPhase::stopping);
  return may_write_again || undelivered() > 0;
}

// A client that uses other links too migrates alone, once it has its replies.
Mobility SharedLink::mobility() const {
  Mobility least = Link::mobility();
  for (const Multiplex& outlet : clients_) {
    const Mobility alone = is_one_way() ? Mobility::now : Mobility::soon;
    least = std::max(least, outlet.config.migrates_with_link ? outlet.client().own_mobility() : alone);
  }
  return least;
}

std::vector<OutletClient*> SharedLink::save_requests(SharedLinkRecord& record) {
  record.next_id = matcher_.next_id();
  record.quiet_until = quiet_until_;
  for (const Request& request : matcher_.requests()) {
    const uint64_t from = request.from ? static_cast<Multiplex*>(request.from)->client().id : 0;
    record.requests.push_back(
        {from, request.sent, request.deadline, request.id, request.original_id, request.abandoned});
  }
  matcher_ = Matcher(pool_.config().wire.id);
  std::vector<OutletClient*> clients;
  while (!clients_.empty()) {
    Multiplex& outlet = clients_.front();
    outlet.detach();
    if (!outlet.config.migrates_with_link) continue;
    if (is_one_way()) record.clients.push_back(outlet.client().id);
    clients.push_back(&outlet.client());
  }
  return clients;
}

void SharedLink::restore_requests(const SharedLinkRecord& record, const ClientFinder& find) {
  matcher_.set_next_id(record.next_id);
  quiet_until_ = record.quiet_until;
  was_full_ = frames_.bytes() >= kMostUnwritten;
  const auto attach = [&](uint64_t id, size_t requests) {
    Multiplex* outlet = find(id);
    if (outlet) outlet->attach(*this, requests);
    return outlet;
  };
  for (const RequestRecord& request : record.requests) {
    matcher_.restore({attach(request.connection, 1), request.sent, request.deadline, request.id, request.original_id,
                      request.abandoned});
  }
  for (const uint64_t id : record.clients) attach(id, 0);
}

}  // namespace culvert
