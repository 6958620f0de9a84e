#include "core/outlet/shared_link.h"

#include <algorithm>

#include "core/upstream/link_set.h"

namespace culvert {

SharedLink::SharedLink(LinkSet& set, const OutletConfig& config)
    : PooledLink(set), config_(config), matcher_(config.wire.id) {}

SharedLink::~SharedLink() {
  while (!clients_.empty()) clients_.front().detach();
}

size_t SharedLink::room() const {
  const size_t limit = set_.view().limits.max_in_flight;
  return is_silent_
             ? 0
             : std::min({PooledLink::room(), limit - std::min(matcher_.in_flight(), limit), matcher_.free_ids()});
}

size_t SharedLink::held() const {
  size_t bytes = PooledLink::held();
  for (const auto& entry : retries_) bytes += entry.second.capacity();
  return bytes;
}

size_t SharedLink::submit(Multiplex& from, const Batch& requests, bool retries_all) {
  // One client leaves room for the others, even if the server never answers it.
  const size_t share = std::max<size_t>(set_.view().limits.max_in_flight / 2, 1);
  const Batch taken =
      head_of(requests, std::min({room(), share - std::min(from.in_flight(), share), requests.sizes.size()}));
  if (taken.sizes.empty()) return 0;
  const TimePoint now = actor().now();
  const TimePoint deadline = after(now, from.config.spec.multiplex.reply_timeout);
  uint64_t number = frames_taken();
  if (number == 0 && matcher_.next_id() == 0) matcher_.set_next_id(server().next_request_id);
  MutableBytes copies = frames_.push({taken.wire, taken.sizes});
  for (size_t index = 0; index < taken.sizes.size(); ++index) {
    const MutableBytes frame = copies.first(taken.sizes[index]);
    ++number;
    if (retries_all || taken.tag_of(index).may_retry) retries_.emplace(number, Buffer({frame.data(), frame.size()}));
    matcher_.add(&from, frame, now, deadline, number);
    copies = copies.subspan(frame.size());
  }
  from.attach(*this, taken.sizes.size());
  start_gap();
  actor().context.scheduler.wake_last(actor());
  return taken.sizes.size();
}

void SharedLink::remove_client(Multiplex& client, bool leaves_requests) {
  client.on_link.unlink();
  if (leaves_requests) matcher_.forget(&client);
}

void SharedLink::take_output(size_t received, const RunResult& result) {
  if (received > 0) {
    heard_ = actor().now();
    is_silent_ = false;
  }
  route_replies(result.out);
  echo(result.keep_alives);
  if (!result.bad) return;
  std::string cause =
      note_bad_frame(config_.counters(actor().context.worker, Direction::reply), Direction::reply, *result.bad);
  // A reply that the server's end has cut short is only a part of that end.
  if (channel_.input() == InputState::open) fail(std::move(cause));
}

size_t SharedLink::requests_written() const {
  return matcher_.in_flight() - std::min<size_t>(matcher_.in_flight(), frames_taken() - frames_begun());
}

// Neighbouring replies to one client go to it together.
void SharedLink::route_replies(const Batch& batch) {
  if (batch.sizes.empty()) return;
  const TimePoint now = actor().now();
  UpstreamCounters& counters = set_.upstream().counters(actor().context.worker);
  // The bytes are the worker's or the flow's own, and ids are restored in place.
  char* at = const_cast<char*>(batch.wire.data());
  Requester* client = nullptr;
  Batch run;
  bool has_answered = false;
  const auto deliver = [&] {
    if (client) static_cast<Multiplex*>(client)->answer(run);
  };
  for (const uint32_t& size : batch.sizes) {
    const bool is_expected = matcher_.by_id() || requests_written() > 0;
    const std::optional<Request> request = is_expected ? matcher_.match({at, size}) : std::nullopt;
    if (request && !request->abandoned) {
      has_answered = true;
      if (!retries_.empty()) retries_.erase(request->number);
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
  if (has_answered) note_proof();
  if (matcher_.in_flight() > 0) return;
  start_gap();
  if (!matcher_.has_abandoned()) note_all_answered();
}

void SharedLink::after_read() {
  if (!matcher_.by_id() && replies_.is_inside_frame() && !replies_.is_due() && requests_written() == 0) {
    fail("a reply began that nobody asked for");
  }
  for (const Request& request : matcher_.expire(actor().now(), frames_begun())) time_out(request);
  if (is_silent_ && requests_written() == 0) fail("it was silent for a whole reply_timeout");
  if (actor().now() >= after(left_over_since_, set_.view().limits.queue_timeout)) {
    fail("it took no request for a whole queue_timeout");
  }
}

void SharedLink::time_out(const Request& request) {
  retries_.erase(request.number);
  if (request.from) {
    static_cast<Multiplex*>(request.from)
        ->fail({CloseReason::reply_timeout, Party::culvert, fmt::format("{} did not reply in time", server().name)});
  }
  if (!matcher_.by_id()) fail("a reply did not come in time, so later ones cannot be matched");
  if (heard_ > request.sent || std::exchange(is_silent_, true)) return;
  // A gateway is silent when one of its devices is.
  if (config_.protocol && config_.protocol->has_gateways) return;
  add_strike(actor().context, set_.view(), server(), Strike::silence,
             "it replied to nothing for a whole reply_timeout");
}

void SharedLink::after_write() {
  PooledLink::after_write();
  const TimePoint now = actor().now();
  const uint64_t before = std::exchange(begun_, frames_begun());
  if (left_over_since_ != kNever && begun_ > before) matcher_.restart(before, begun_, now);
  left_over_since_ = begun_ == frames_taken() ? kNever : begun_ > before ? now : std::min(left_over_since_, now);
  actor().wake_at(std::min(matcher_.next_deadline(), after(left_over_since_, set_.view().limits.queue_timeout)));
}

// A client goes on only if all of its unanswered requests can be sent again.
void SharedLink::settle(Settlement& settlement, const CloseCause& cause) {
  if (matcher_.next_id() != 0) server().next_request_id = matcher_.next_id();
  std::vector<Request> requests = matcher_.requests();
  std::ranges::sort(requests, {}, &Request::number);
  const auto is_unread = [&](const Request& request) { return request.number >= settlement.first_unread; };

  CloseCause for_clients = cause;
  if (cause.reason == CloseReason::shared_link_failed) for_clients.detail.insert(0, server().name + ": ");
  boost::unordered_flat_map<Requester*, FrameQueue> again;
  const bool goes_on = cause.reason != CloseReason::memory_limit && cause.reason != CloseReason::shutdown;
  for (Multiplex& client : clients_) again[&client];
  for (const Request& request : requests) {
    if (!goes_on || !(is_unread(request) || retries_.contains(request.number))) again.erase(request.from);
  }

  FrameQueue unread = std::exchange(settlement.again, {});
  uint64_t first = settlement.first_unread;
  settlement.lost = 0;
  for (const Request& request : requests) {
    const auto client = again.find(request.from);
    const auto retry = retries_.find(request.number);
    if (client == again.end()) {
      settlement.lost += request.number >= settlement.first_doubtful ? 1 : 0;
    } else if (retry != retries_.end()) {
      client->second.push(retry->second.view(), {.may_retry = is_unread(request)});
      settlement.retried += is_unread(request) ? 0 : 1;
    } else if (request.number - first < unread.count()) {
      unread.pop(request.number - std::exchange(first, request.number));
      matcher_.restore_id(request, client->second.push(head_of(unread.view(), 1)));
    }
  }

  if (cause.reason == CloseReason::shared_link_failed && again.size() < clients_.size()) {
    log::warn("upstream {}: lost the shared connection to {} ({}), and with it the clients that await its replies",
              set_.upstream().name, server().name, cause.detail);
  }
  matcher_ = Matcher(config_.wire.id);
  while (!clients_.empty()) {
    const auto client = again.find(&clients_.front());
    client == again.end() ? clients_.front().fail(for_clients) : clients_.front().take_back(client->second);
  }
}

// A client that uses other links too migrates alone, once it has its replies.
Mobility SharedLink::mobility() const {
  Mobility least = Link::mobility();
  for (const Multiplex& outlet : clients_) {
    least = std::max(least, outlet.config.migrates_with_link ? outlet.client().own_mobility() : Mobility::soon);
  }
  return least;
}

std::vector<OutletClient*> SharedLink::save_requests(SharedLinkRecord& record) {
  record.next_id = matcher_.next_id();
  for (const Request& request : matcher_.requests()) {
    const uint64_t from = request.from ? static_cast<Multiplex*>(request.from)->client().id : 0;
    const auto retry = retries_.find(request.number);
    record.requests.push_back({from, request.sent, request.deadline, request.id, request.original_id, request.abandoned,
                               request.number, retry == retries_.end() ? "" : std::string(retry->second.view())});
  }
  matcher_ = Matcher(config_.wire.id);
  std::vector<OutletClient*> clients;
  while (!clients_.empty()) {
    clients.push_back(&clients_.front().client());
    clients_.front().detach();
  }
  return clients;
}

void SharedLink::restore_requests(const SharedLinkRecord& record, const ClientFinder& find) {
  matcher_.set_next_id(record.next_id);
  begun_ = frames_begun();
  if (begun_ < frames_taken()) left_over_since_ = actor().now();
  for (const RequestRecord& request : record.requests) {
    Multiplex* outlet = find(request.connection);
    if (outlet) outlet->attach(*this, 1);
    matcher_.restore(
        {outlet, request.sent, request.deadline, request.id, request.original_id, request.abandoned, request.number});
    if (!request.retry.empty()) retries_.emplace(request.number, Buffer(request.retry));
  }
}

}  // namespace culvert
