#include "core/outlet/shared_link.h"

#include <algorithm>

#include "core/upstream/link_set.h"

namespace culvert {

SharedLink::SharedLink(LinkSet& set, const std::shared_ptr<const LinkRules>& rules, const OutletConfig& config)
    : PooledLink(set, rules),
      config_(config),
      matching_(config.matching.get()),
      matcher_(make_matcher()),
      recall_(!config.wire.no_reply.empty()) {}

SharedLink::~SharedLink() {
  while (!clients_.empty()) clients_.front().detach();
}

Matcher SharedLink::make_matcher() const {
  return matching_ && matching_->by_field() ? Matcher::with_ids_up_to(matching_->last_id()) : Matcher(config_.wire.id);
}

void SharedLink::start_over(FrameWriter& frames) {
  constexpr size_t kMostKept = 1 * kMiB;
  if (frames.capacity() > kMostKept) frames = {};
  frames.reset({0, SIZE_MAX});
}

size_t SharedLink::held() const { return PooledLink::held() + recall_.held(); }

void SharedLink::remove_client(Multiplex& client, bool leaves_requests) {
  client.on_link.unlink();
  if (leaves_requests) matcher_.forget(&client);
}

void SharedLink::after_read() {
  if (takes_turns() && replies_.is_inside_frame() && !replies_.is_due() && !matcher_.awaits_reply(frames_begun())) {
    has_unsolicited() ? void(is_inside_stray_ = true) : fail("a reply began that nobody asked for");
  }
  if (!replies_.is_inside_frame()) is_inside_stray_ = false;
  for (const Request& request : matcher_.expire(actor().now(), frames_begun())) time_out(request);
  if (is_silent_ && !matcher_.awaits_reply(frames_begun())) fail("it was silent for a whole reply_timeout");
  if (actor().now() >= after(left_over_since_, set_.view().limits.queue_timeout)) {
    fail("it took no request for a whole queue_timeout");
  }
  PooledLink::after_read();
}

void SharedLink::time_out(const Request& request) {
  recall_.drop(request.number);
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

void SharedLink::settle(Settlement& settlement, const CloseCause& cause) {
  if (matcher_.next_id() != 0) server().next_request_id = matcher_.next_id();
  CloseCause for_clients = cause;
  if (cause.reason == CloseReason::shared_link_failed) for_clients.detail.insert(0, server().name + ": ");
  Recall::Returns again;
  if (cause.reason != CloseReason::memory_limit && cause.reason != CloseReason::shutdown) {
    for (Multiplex& client : clients_) again[&client].client = client.client().id;
  }
  recall_.sort_out(matcher_, settlement, again);
  // No reply can show that a server has taken requests that get none.
  const bool has_taken_all = cause.reason == CloseReason::closed && settlement.first_doubtful > 1;
  if (has_taken_all && !config_.wire.no_reply.empty() && !matcher_.has_abandoned()) note_proof();

  if (cause.reason == CloseReason::shared_link_failed && again.size() < clients_.size()) {
    log::warn("upstream {}: lost the shared connection to {} ({}), and with it the clients that await its replies",
              set_.upstream().name, server().name, cause.detail);
  }
  matcher_ = make_matcher();
  while (!clients_.empty()) {
    const auto client = again.find(&clients_.front());
    client == again.end() ? clients_.front().fail(for_clients) : clients_.front().take_back(client->second.frames);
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
  record.answered = recall_.answered();
  for (const Request& request : matcher_.requests()) {
    const uint64_t from = request.from ? static_cast<Multiplex*>(request.from)->client().id : 0;
    record.requests.push_back({.connection = from,
                               .sent = request.sent,
                               .deadline = request.deadline,
                               .id = request.id,
                               .original_id = request.original_id,
                               .abandoned = request.abandoned,
                               .number = request.number,
                               .key = request.key,
                               .own = request.is_own});
    recall_.save(record.requests.back());
  }
  matcher_ = make_matcher();
  std::vector<OutletClient*> clients;
  while (!clients_.empty()) {
    clients.push_back(&clients_.front().client());
    clients_.front().detach();
  }
  return clients;
}

void SharedLink::restore_requests(const SharedLinkRecord& record, const ClientFinder& find) {
  matcher_.set_next_id(record.next_id);
  if (record.answered > 0) recall_.note_reply(record.answered);
  begun_ = frames_begun();
  if (begun_ < frames_taken()) left_over_since_ = actor().now();
  for (const RequestRecord& request : record.requests) {
    Multiplex* outlet = find(request.connection);
    if (outlet) outlet->attach(*this, 1);
    matcher_.insert({outlet, request.sent, request.deadline, request.id, request.original_id, request.abandoned,
                     request.own, request.key, request.number});
    is_asking_ |= request.own;
    const Bytes frame = request.retry.empty() ? request.original : request.retry;
    if (frame.empty()) continue;
    const FieldValue value =
        matching_ ? matching_->read_request(frame, memory(Direction::request)).value : FieldValue();
    recall_.keep(request.number, frame, !request.retry.empty(), value);
  }
}

}  // namespace culvert
