#include <algorithm>

#include "core/outlet/shared_link.h"
#include "core/upstream/link_set.h"

// How a SharedLink takes requests.
namespace culvert {
namespace {

std::optional<uint16_t> key_in(FrameTag tag) { return tag.has_key ? std::optional(tag.key) : std::nullopt; }

}  // namespace

size_t SharedLink::free_places() const {
  const size_t limit = set_.view().limits.max_in_flight;
  return is_silent_ ? 0 : std::min(limit - std::min(matcher_.in_flight(), limit), matcher_.free_ids());
}

// One client leaves room for the others, even if the server never answers it.
size_t SharedLink::places_for(const Multiplex& client) const {
  const size_t share = std::max<size_t>(set_.view().limits.max_in_flight / 2, 1);
  return std::min(free_places(), share - std::min(client.in_flight(), share));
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
  seed_ids();
  const Submitted result =
      matching_ ? submit_each(from, requests, retries_all) : Submitted{submit_batch(from, requests, retries_all)};
  if (result.count > 0) actor().context.scheduler.wake_last(actor());
  return result;
}

size_t SharedLink::submit_batch(Multiplex& from, const Batch& requests, bool retries_all) {
  const Batch taken = head_of(requests, std::min({PooledLink::room(), places_for(from), requests.sizes.size()}));
  if (taken.sizes.empty()) return 0;
  const TimePoint now = actor().now();
  const TimePoint deadline = after(now, from.config.spec.multiplex.reply_timeout);
  uint64_t number = frames_taken();
  MutableBytes copies = frames_.push({taken.wire, taken.sizes});
  for (size_t index = 0; index < taken.sizes.size(); ++index) {
    const MutableBytes frame = copies.first(taken.sizes[index]);
    const FrameTag tag = taken.tag_of(index);
    ++number;
    if (retries_all || tag.may_retry) recall_.keep(number, {frame.data(), frame.size()}, true);
    matcher_.add(&from, frame, now, deadline, number, key_in(tag));
    copies = copies.subspan(frame.size());
  }
  from.attach(*this, taken.sizes.size());
  start_gap();
  return taken.sizes.size();
}

SharedLink::Submitted SharedLink::submit_each(Multiplex& from, const Batch& requests, bool retries_all) {
  size_t count = 0;
  for (Bytes rest = requests.wire; count < requests.sizes.size() && PooledLink::room() > 0; ++count) {
    const Bytes frame = rest.substr(0, requests.sizes[count]);
    rest.remove_prefix(frame.size());
    const FrameTag tag = merged(requests.tag_of(count), {.may_retry = retries_all});
    const MatchRules::Reading reading = matching_->read_request(frame, memory(Direction::request));
    if (!reading.refusal.empty()) return {.count = count, .refusal = reading.refusal};
    if (!reading.gets_reply) {
      // It may outlive its client, so it takes the client's key along.
      const bool hashes = set_.view().spec->balance == Balance::hash;
      frames_.push(frame, hashes ? merged(tag, FrameTag::of_key(from.key())) : tag);
      if (from.in_flight() > 0) recall_.note_sender(frames_taken(), from.client().id);
    } else if (places_for(from) == 0) {
      break;
    } else if (reading.id && is_in_use(*reading.id)) {
      return {.count = count, .awaits_turn = true};
    } else if (!add_request(from, frame, reading, tag)) {
      return {.count = count, .refusal = matching_->no_room_for_id()};
    }
    start_gap();
  }
  return {count};
}

bool SharedLink::add_request(Multiplex& from, Bytes frame, const MatchRules::Reading& reading, FrameTag tag) {
  const TimePoint now = actor().now();
  Request request{.from = &from,
                  .sent = now,
                  .deadline = after(now, from.config.spec.multiplex.reply_timeout),
                  .id = matching_->rewrites() ? matcher_.take_id() : reading.id.value_or(0),
                  .key = key_in(tag),
                  .number = frames_taken() + 1};
  if (tag.may_retry || matching_->rewrites()) recall_.keep(request.number, frame, tag.may_retry, reading.value);
  if (matching_->rewrites()) {
    start_over(requests_out_);
    if (!matching_->put_id(reading, request.id, memory(Direction::request), requests_out_)) {
      recall_.drop(request.number);
      return false;
    }
    frame = requests_out_.wire();
  }
  const auto size = static_cast<uint32_t>(frame.size());
  const MutableBytes copy = frames_.push(Batch{frame, {&size, 1}});
  matching_->by_field() ? matcher_.insert(request)
                        : matcher_.add(&from, copy, now, request.deadline, request.number, request.key);
  from.attach(*this, 1);
  return true;
}

// A question goes as it was written. If that gives it an id, no request may have the same meanwhile.
bool SharedLink::make_way(Bytes frame) {
  const bool by_field = matching_ && matching_->by_field();
  const std::optional<uint64_t> id =
      by_field ? matching_->id_as_sent(frame, memory(Direction::request)) : matcher_.id_in(frame);
  if (free_places() == 0 || is_inside_stray_ || (id && is_in_use(*id)) || !PooledLink::make_way(frame)) return false;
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

}  // namespace culvert
