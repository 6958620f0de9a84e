#include "core/outlet/shared_link.h"

#include <algorithm>

#include "core/upstream/link_set.h"

namespace culvert {
namespace {

// Then the server is tried again, since it may only have been restarted.
constexpr Duration kCapLife = 10s;

std::optional<uint16_t> key_in(FrameTag tag) { return tag.has_key ? std::optional(tag.key) : std::nullopt; }

}  // namespace

SharedLink::SharedLink(LinkSet& set, const std::shared_ptr<const LinkRules>& rules, const OutletConfig& config)
    : PooledLink(set, rules),
      config_(config),
      matching_(config.matching.get()),
      gateway_(config.gateway.get()),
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
  --client_count_;
  if (leaves_requests) matcher_.forget(&client);
}

// Requests.

size_t SharedLink::free_places() const {
  if (is_draining_ && matcher_.in_flight() > 0) return 0;
  const size_t limit = set_.view().limits.max_in_flight;
  if (is_silent_ || is_paused() || borrower) return 0;
  return std::min(limit - std::min(matcher_.in_flight() - matcher_.broadcasts(), limit), matcher_.free_ids());
}

// One client leaves room for the others, even if the server never answers it.
size_t SharedLink::places_for(const Multiplex& client) const {
  if (client.config().spec.answers_in_turn) return client.in_flight() > 0 ? 0 : std::min<size_t>(free_places(), 1);
  const size_t share = std::max<size_t>(set_.view().limits.max_in_flight / 2, 1);
  return std::min(free_places(), share - std::min(client.in_flight() - matcher_.broadcasts_of(&client), share));
}

size_t SharedLink::allowance() const {
  if (!gateway_ || actor().now() >= server().capped_until.load()) return PooledLink::allowance();
  const uint64_t cap = server().request_cap;
  return std::min<size_t>(PooledLink::allowance(), cap - std::min(frames_taken(), cap));
}

size_t SharedLink::room() const { return std::min(PooledLink::room(), free_places()); }

// Only a new connection is sure to free the id of a request that has timed out.
bool SharedLink::is_in_use(uint64_t id) {
  const Request* holder = matcher_.find(id);
  if (holder && holder->abandoned && !std::exchange(is_blocked_, true)) actor().wake();
  return holder != nullptr;
}

// No client should be able to guess the value that another's request has in its field.
void SharedLink::seed_ids() {
  if (frames_taken() > 0 || matcher_.next_id() != 0) return;
  const uint64_t id = server().next_request_id;
  const bool draws = id == 0 && matching_ && matching_->rewrites();
  matcher_.set_next_id(draws ? mix(server().hash + actor().now().time_since_epoch().count()) : id);
}

SharedLink::Submitted SharedLink::submit(Multiplex& from, const Batch& requests, bool retries_all) {
  if (matcher_.in_flight() == 0) is_draining_ = false;
  seed_ids();
  const bool looks_inside = matching_ || (gateway_ && gateway_->traits().is_broadcast);
  const Submitted result =
      looks_inside ? submit_each(from, requests, retries_all) : Submitted{submit_batch(from, requests, retries_all)};
  if (result.count > 0) actor().context.scheduler.wake_last(actor());
  return result;
}

size_t SharedLink::submit_batch(Multiplex& from, const Batch& requests, bool retries_all) {
  const Batch taken = head_of(requests, std::min({PooledLink::room(), places_for(from), requests.sizes.size()}));
  if (taken.sizes.empty()) return 0;
  const TimePoint now = actor().now();
  const TimePoint deadline = after(now, from.config().spec.multiplex.reply_timeout);
  uint64_t number = frames_taken();
  MutableBytes copies = frames_.push({taken.wire, taken.sizes});
  for (size_t index = 0; index < taken.sizes.size(); ++index) {
    const MutableBytes frame = copies.first(taken.sizes[index]);
    const FrameTag tag = taken.tag_of(index);
    ++number;
    const bool may_retry = retries_all || tag.may_retry;
    if (may_retry || gateway_) recall_.keep(number, {frame.data(), frame.size()}, may_retry);
    matcher_.add(&from, frame, now, deadline, number, key_in(tag));
    copies = copies.subspan(frame.size());
  }
  from.attach(*this, taken.sizes.size());
  start_gap();
  return taken.sizes.size();
}

SharedLink::Submitted SharedLink::submit_each(Multiplex& from, const Batch& requests, bool retries_all) {
  size_t count = 0;
  for (Bytes rest = requests.wire; count < requests.sizes.size() && PooledLink::room() > 0 && !is_paused(); ++count) {
    const Bytes frame = rest.substr(0, requests.sizes[count]);
    rest.remove_prefix(frame.size());
    const FrameTag tag = merged(requests.tag_of(count), {.may_retry = retries_all});
    const bool is_broadcast = gateway_ && gateway_->is_broadcast(frame, opened_);
    const MatchRules::Reading reading =
        matching_ ? matching_->read_request(frame, memory(Direction::request)) : MatchRules::Reading();
    if (!reading.refusal.empty())
      return {.count = count, .refusal = reading.refusal, .is_script_error = reading.is_script_error};
    if (!reading.gets_reply) {
      // It may outlive its client, so it takes the client's key along.
      const bool hashes = set_.view().spec->balance == Balance::hash;
      frames_.push(frame, hashes ? merged(tag, FrameTag::of_key(from.key())) : tag);
      if (from.in_flight() > 0) recall_.note_sender(frames_taken(), from.client().id);
    } else if (places_for(from) == 0 || (is_broadcast && takes_turns() && matcher_.in_flight() > 0)) {
      break;
    } else if (reading.id && is_in_use(*reading.id)) {
      return {.count = count, .awaits_turn = true};
    } else if (!add_request(from, frame, reading, tag, is_broadcast)) {
      return {.count = count, .refusal = matching_->no_room_for_id()};
    }
    if (is_broadcast) pause(gateway_->traits().turnaround);
    start_gap();
  }
  return {count};
}

bool SharedLink::add_request(Multiplex& from, Bytes frame, const MatchRules::Reading& reading, FrameTag tag,
                             bool is_broadcast) {
  const TimePoint now = actor().now();
  const bool rewrites = matching_ && matching_->rewrites();
  // Where order counts, a reply that may never come holds up all later ones.
  const bool is_brief = is_broadcast && from.config().spec.keeps_order();
  Request request{
      .from = &from,
      .sent = now,
      .deadline = after(now, is_brief ? gateway_->traits().turnaround : from.config().spec.multiplex.reply_timeout),
      .id = rewrites ? matcher_.take_id() : reading.id.value_or(0),
      .is_broadcast = is_broadcast,
      .key = key_in(tag),
      .number = frames_taken() + 1};
  if (tag.may_retry || rewrites || gateway_) recall_.keep(request.number, frame, tag.may_retry, reading.value);
  if (rewrites) {
    start_over(requests_out_);
    if (!matching_->put_id(reading, request.id, memory(Direction::request), requests_out_)) {
      recall_.drop(request.number);
      return false;
    }
    frame = requests_out_.wire();
  }
  const auto size = static_cast<uint32_t>(frame.size());
  const MutableBytes copy = frames_.push(Batch{frame, {&size, 1}});
  matching_ && matching_->by_field()
      ? matcher_.insert(request)
      : matcher_.add(&from, copy, now, request.deadline, request.number, request.key, is_broadcast);
  from.attach(*this, 1);
  return true;
}

// A question goes as it was written. If that gives it an id, no request may have the same meanwhile.
bool SharedLink::make_way(Bytes frame) {
  const bool by_field = matching_ && matching_->by_field();
  const std::optional<uint64_t> id =
      by_field ? matching_->id_as_sent(frame, memory(Direction::request)) : matcher_.id_in(frame);
  if (free_places() == 0 || is_inside_stray_ || (id && is_in_use(*id)) || !take_gap()) return false;
  seed_ids();
  const uint64_t place = id ? *id : matcher_.by_id() ? matcher_.take_id() : 0;
  matcher_.insert({.sent = actor().now(), .id = place, .original_id = place, .is_own = true});
  return is_asking_ = true;
}

void SharedLink::after_question() {
  if (!std::exchange(is_asking_, false)) return;
  matcher_.remove_own();
  start_gap();
}

// Replies.

void SharedLink::take_output(size_t received, const RunResult& result) {
  if (received > 0) {
    heard_ = actor().now();
    is_silent_ = false;
    if (awaits_silence_ && is_paused()) pause(gateway_->traits().silence);
  }
  const bool looks_inside = matching_ || listens() || (gateway_ && gateway_->traits().fits);
  if (!result.out.sizes.empty()) looks_inside ? route_each(result.out) : route_batch(result.out);
  echo(result.keep_alives);
  if (!result.bad) return;
  std::string cause =
      note_bad_frame(config_.counters(actor().context.worker, Direction::reply), Direction::reply, *result.bad).detail;
  // A reply that the server's end has cut short is only a part of that end.
  if (channel_.input() == InputState::open) fail(std::move(cause));
}

// Neighbouring replies to one client go to it together.
void SharedLink::route_batch(const Batch& batch) {
  const TimePoint now = actor().now();
  UpstreamCounters& counters = set_.upstream().counters(actor().context.worker);
  ServerStats::Part& stats = stats_of(server(), actor().context);
  // The bytes are the worker's or the flow's own, and ids are restored in place.
  char* at = const_cast<char*>(batch.wire.data());
  Requester* client = nullptr;
  Batch run;
  bool has_answered = false;
  const auto deliver = [&] {
    if (client) static_cast<Multiplex*>(client)->answer(run, run.sizes.size());
  };
  for (const uint32_t& size : batch.sizes) {
    const bool is_expected = matcher_.by_id() || (!is_inside_stray_ && matcher_.awaits_reply(frames_begun()));
    const std::optional<Request> request = is_expected ? matcher_.match({at, size}) : std::nullopt;
    if (request && !request->abandoned) {
      has_answered = true;
      recall_.drop(request->number);
      counters.reply_time.add(microseconds_in(now - request->sent));
      stats.add_reply(now - request->sent, now);
    } else {
      ++counters.unmatched_replies;
    }
    if (!is_expected) {
      refuse_stray_reply();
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
  after_replies(has_answered);
}

void SharedLink::route_each(const Batch& batch) {
  const TimePoint now = actor().now();
  UpstreamCounters& counters = set_.upstream().counters(actor().context.worker);
  Multiplex* client = nullptr;
  size_t completed = 0;
  bool has_answered = false;
  const auto deliver = [&] {
    const Batch run{replies_out_.wire(), replies_out_.sizes().view()};
    if (client && !run.sizes.empty()) client->answer(run, std::exchange(completed, 0));
    start_over(replies_out_);
  };
  // If a field's script fails, nobody knows whether the frame has ended a turn. A wrong guess would give each client
  // another's reply.
  std::string& script_error = memory(Direction::reply).message.fields.script_error;
  start_over(replies_out_);
  char* at = const_cast<char*>(batch.wire.data());
  for (const uint32_t size : batch.sizes) {
    const MutableBytes writable(std::exchange(at, at + size), size);
    const Bytes frame(writable.data(), size);
    const bool is_stray = std::exchange(is_inside_stray_, false);
    if (has_failed()) break;
    script_error.clear();
    const bool is_intercepted = intercept(frame);
    if (!script_error.empty() && takes_turns()) fail(script_error);
    if (is_intercepted || has_failed()) continue;
    if (takes_turns() && (is_stray || !matcher_.awaits_reply(frames_begun()))) {
      ++counters.unmatched_replies;
      if (is_serial()) continue;
      refuse_stray_reply();
      break;
    }
    script_error.clear();
    const MatchRules::Reading reading =
        matching_ ? matching_->read_reply(frame, memory(Direction::reply)) : MatchRules::Reading();
    if (gateway_ && script_error.empty() &&
        !fits(reading.id ? matcher_.find(*reading.id) : matcher_.peek(frame), frame)) {
      ++counters.unmatched_replies;
      continue;
    }
    const TimePoint interim = reading.is_last ? kNever : now;
    const std::optional<Request> request = !matching_ || !matching_->by_field() ? matcher_.match(writable, interim)
                                           : reading.id ? matcher_.match_id(*reading.id, interim)
                                                        : std::nullopt;
    if (!script_error.empty()) {
      const CloseCause cause{CloseReason::script_error, Party::culvert, script_error};
      deliver();
      if (request && request->from) static_cast<Multiplex*>(request->from)->fail(cause);
      if (takes_turns()) fail(cause.detail);
      continue;
    }
    if (!request || request->is_own) {
      if (!hear(frame, request && reading.is_last) && !request) ++counters.unmatched_replies;
      continue;
    }
    postpone_question(request->sent);
    if (matching_) recall_.note_reply(request->number);
    has_answered |= !request->abandoned;
    if (request->abandoned) ++counters.unmatched_replies;
    if (reading.is_last && !request->abandoned) {
      counters.reply_time.add(microseconds_in(now - request->sent));
      stats_of(server(), actor().context).add_reply(now - request->sent, now);
    }

    if (request->from && request->from != client) {
      deliver();
      client = static_cast<Multiplex*>(request->from);
    }
    if (request->from && pass_on(*request, frame, reading)) {
      completed += reading.is_last ? 1 : 0;
    } else if (request->from) {
      deliver();
      client->fail({CloseReason::bad_frame, Party::server, "bad reply: it cannot hold the value that its request had"});
    }
    if (reading.is_last) recall_.drop(request->number);
  }
  deliver();
  if (has_answered) after_replies(true);
}

bool SharedLink::fits(const Request* request, Bytes reply) {
  const Bytes original = request ? recall_.frame_of(request->number) : Bytes();
  return original.empty() || gateway_->fits(original, reply, opened_);
}

bool SharedLink::pass_on(const Request& request, Bytes frame, const MatchRules::Reading& reading) {
  if (!matching_ || !matching_->rewrites()) return replies_out_.borrow_frame(frame) == Refusal::none;
  const FieldValue value = recall_.value_of(request.number);
  return value && matching_->put_value(reading, value, memory(Direction::reply), replies_out_);
}

void SharedLink::refuse_stray_reply() { fail_and_log("a reply came that nobody asked for"); }

void SharedLink::after_replies(bool has_answered) {
  if (has_answered) note_proof();
  if (matcher_.in_flight() > 0) return;
  start_gap();
  if (!matcher_.has_abandoned() && !recall_.is_unsure_of(frames_taken())) note_all_answered();
}

// Time, ends and migration.

void SharedLink::after_read() {
  if (takes_turns() && !is_serial() && replies_.is_inside_frame() && !replies_.is_due() &&
      !matcher_.awaits_reply(frames_begun())) {
    has_unsolicited() ? void(is_inside_stray_ = true) : fail_and_log("a reply began that nobody asked for");
  }
  if (!replies_.is_inside_frame()) is_inside_stray_ = false;
  const std::vector<Request> overdue = matcher_.expire(actor().now(), frames_begun());
  for (const Request& request : overdue) time_out(request);
  if (is_serial()) clear_line(overdue);
  if (gateway_ && gateway_->traits().miscounts) drop_part_of_reply(!overdue.empty());
  if (is_silent_ && !matcher_.awaits_reply(frames_begun())) fail("it was silent for a whole reply_timeout");
  if (actor().now() >= after(left_over_since_, set_.view().limits.queue_timeout)) {
    fail("it took no request for a whole queue_timeout");
  }
  PooledLink::after_read();
}

void SharedLink::time_out(const Request& request) {
  const CloseCause cause{CloseReason::reply_timeout, Party::culvert,
                         fmt::format("{} did not reply in time", server().label())};
  give_up(request, cause);
  thread_local log::Throttle warnings;
  if (gateway_ && !request.is_broadcast && warnings.allows(actor().now())) {
    log::warn("upstream {}: {}", set_.upstream().name, cause.detail);
  }
  if (is_serial()) return;
  if (!matcher_.by_id()) fail("a reply did not come in time, so later ones cannot be matched");
  if (request.is_broadcast || heard_ > request.sent || std::exchange(is_silent_, true)) return;
  // A gateway is silent when one of its devices is.
  if (config_.protocol && config_.protocol->has_gateways) return;
  add_strike(actor().context, set_.view(), server(), Strike::silence,
             "it replied to nothing for a whole reply_timeout");
}

void SharedLink::give_up(const Request& request, const CloseCause& cause) {
  static constexpr uint32_t kEmptyFrame = 0;
  // An earlier request may have failed the whole client.
  if (auto* client = static_cast<Multiplex*>(request.from); client && client->in_flight() > 0) {
    if (request.is_broadcast) {
      client->answer({.sizes = {&kEmptyFrame, 1}}, 1);
    } else if (const Bytes frame = recall_.frame_of(request.number); frame.empty() || !client->excuse(frame)) {
      client->fail(cause);
    }
  }
  recall_.drop(request.number);
}

// A new connection would lead to the same line, and could bring the late reply.
void SharedLink::clear_line(std::span<const Request> overdue) {
  if (frames_taken() == 0 && server().noisy_until.load() > std::max(paused_until_, actor().now())) {
    paused_until_ = std::max(server().noisy_until.load(), heard_ + gateway_->traits().silence);
    awaits_silence_ = true;
  }
  awaits_silence_ = awaits_silence_ && is_paused();
  if (overdue.empty()) return;
  if (overdue.size() == 1 && overdue.front().is_broadcast) return void(matcher_.match({}));
  if (is_asking_ || !frames_.empty()) return fail("a reply did not come in time, so later ones cannot be matched");
  const CloseCause cause{CloseReason::reply_timeout, Party::culvert, "an earlier reply did not come in time"};
  for (const Request& request : std::exchange(matcher_, make_matcher()).requests()) give_up(request, cause);
  awaits_silence_ = true;
  pause(gateway_->traits().silence);
  // The kernel would go on trying, and might deliver a write long after its exception.
  if (channel_.undelivered() > 0) fail("it did not acknowledge a request for a whole reply_timeout");
}

// Or else the next reply would be taken for the rest of it.
void SharedLink::drop_part_of_reply(bool has_timed_out) {
  if (!replies_.is_inside_frame() || replies_.is_due() || replies_.over()) return;
  if (!has_timed_out && (matcher_.in_flight() > 0 || (has_unsolicited() && !is_serial()))) return;
  // It may be the start of a late reply.
  if (matcher_.has_abandoned()) return fail("a reply was not as long as it said");
  replies_ = {};
}

// Sending it more on one connection would only use up the retries.
void SharedLink::learn_cap() {
  if (matcher_.in_flight() == 0) return;
  // The frames that it had not sent have left the link by now, so only their numbers tell how many it took.
  const std::vector<Request> open = matcher_.requests();
  const uint64_t taken = std::max(frames_taken(), std::ranges::max(open, {}, &Request::number).number);
  const uint64_t answered = taken - std::min<uint64_t>(taken, open.size());
  if (answered == 0) return;
  server().request_cap = answered;
  server().capped_until = actor().now() + kCapLife;
}

// Those that cannot be sent again get their errors, and so do any that those must not overtake.
void SharedLink::excuse_unanswered(const Settlement& settlement, const CloseCause& cause) {
  std::vector<Request> requests = matcher_.requests();
  std::erase_if(requests, [](const Request& request) {
    return !request.from || !static_cast<Multiplex*>(request.from)->config().spec.is_gateway;
  });
  std::ranges::sort(requests, {}, &Request::number);
  boost::unordered_flat_map<Requester*, uint64_t> last_failed;
  for (const Request& request : requests) {
    const bool keeps_order = static_cast<Multiplex*>(request.from)->config().spec.keeps_order();
    if (keeps_order && !recall_.can_send_again(request, settlement)) last_failed[request.from] = request.number;
  }
  std::vector<uint64_t> excused;
  for (const Request& request : requests) {
    if (recall_.can_send_again(request, settlement) && request.number > last_failed[request.from]) continue;
    give_up(request, cause);
    excused.push_back(request.number);
  }
  matcher_.forget(excused);
}

void SharedLink::after_write() {
  PooledLink::after_write();
  const TimePoint now = actor().now();
  if (is_paused()) actor().wake_at(paused_until_);
  const uint64_t before = std::exchange(begun_, frames_begun());
  if (left_over_since_ != kNever && begun_ > before) matcher_.restart(before, begun_, now);
  left_over_since_ = begun_ == frames_taken() ? kNever : begun_ > before ? now : std::min(left_over_since_, now);
  actor().wake_at(std::min(matcher_.next_deadline(), after(left_over_since_, set_.view().limits.queue_timeout)));
}

void SharedLink::settle(Settlement& settlement, const CloseCause& cause) {
  if (matcher_.next_id() != 0) server().next_request_id = matcher_.next_id();
  if (is_serial() && (awaits_silence_ || matcher_.in_flight() > 0)) {
    server().noisy_until = actor().now() + gateway_->traits().silence;
  }
  CloseCause for_clients = cause;
  if (cause.reason == CloseReason::shared_link_failed) for_clients.detail.insert(0, server().label() + ": ");
  Recall::Returns again;
  if (cause.reason != CloseReason::memory_limit && cause.reason != CloseReason::shutdown) {
    const bool server_ended_it = cause.reason == CloseReason::shared_link_failed && !has_failed();
    if (gateway_ && gateway_->traits().caps_requests && server_ended_it) learn_cap();
    if (gateway_) excuse_unanswered(settlement, for_clients);
    for (Multiplex& client : clients_) again[&client].client = client.client().id;
  }
  recall_.sort_out(matcher_, settlement, again);
  // No reply can show that a server has taken requests that get none.
  const bool has_taken_all = cause.reason == CloseReason::closed && settlement.first_doubtful > 1;
  if (has_taken_all && !config_.wire.no_reply.empty() && !matcher_.has_abandoned()) note_proof();

  if (cause.reason == CloseReason::shared_link_failed && again.size() < client_count_) {
    log::warn("upstream {}: lost the shared connection to {} ({}), and with it the replies that clients awaited",
              set_.upstream().name, server().label(), cause.detail);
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
    least = std::max(least, outlet.config().migrates_with_link ? outlet.client().own_mobility() : Mobility::soon);
  }
  return least;
}

std::vector<OutletClient*> SharedLink::save_requests(SharedLinkRecord& record) {
  record.next_id = matcher_.next_id();
  record.answered = recall_.answered();
  record.paused_until = paused_until_;
  record.awaits_silence = awaits_silence_;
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
  paused_until_ = record.paused_until;
  awaits_silence_ = record.awaits_silence;
  taken_at_arrival_ = frames_taken();
  begun_ = frames_begun();
  if (begun_ < frames_taken()) left_over_since_ = actor().now();
  for (const RequestRecord& request : record.requests) {
    Multiplex* outlet = find(request.connection);
    if (outlet) outlet->attach(*this, 1);
    const Bytes frame = request.retry.empty() ? request.original : request.retry;
    const bool is_broadcast =
        gateway_ && !request.abandoned && !frame.empty() && gateway_->is_broadcast(frame, opened_);
    matcher_.insert({outlet, request.sent, request.deadline, request.id, request.original_id, request.abandoned,
                     is_broadcast, request.own, request.key, request.number});
    is_asking_ |= request.own;
    if (frame.empty()) continue;
    const FieldValue value =
        matching_ ? matching_->read_request(frame, memory(Direction::request)).value : FieldValue();
    recall_.keep(request.number, frame, !request.retry.empty(), value);
  }
}

}  // namespace culvert
