// How a LinkSet waits for a server that is full, or down under `on_down: wait`, and makes room for others who do.

#include <algorithm>

#include "core/upstream/link_set.h"
#include "core/upstream/waiting_keys.h"

namespace culvert {
namespace {

constexpr Duration kRedial = 1s;  // of a server that has failed a waiting client
constexpr Duration kYieldCheck = 250ms;
constexpr Duration kWantCheck = 100ms;

}  // namespace

WaitingLine::Waiter& LinkSet::waiter() {
  if (!waiter_) waiter_ = std::make_unique<WaitingLine::Waiter>(upstream_.line, actor_, is_shared(), policy_.client);
  return *waiter_;
}

void LinkSet::wait_for(uint64_t server) {
  if (policy_.waits_in_line) waiter().wait_for(server);
}

bool LinkSet::has_place(size_t member) {
  if (upstream_.line->has_place(view_->servers[member], waiter_.get())) return true;
  note_full(member);
  return false;
}

ServerRef LinkSet::take_place(size_t member) {
  ServerRef place = upstream_.line->take_place(view_->servers[member], waiter_.get());
  if (!place) {
    note_full(member);
    wait_for_any();
  } else if (waiter_) {
    waiter_->leave(place->hash);
    is_shared() ? waiter_->leave(WaitingLine::kAnyServer) : waiter_->leave_all();
    // A single link keeps its rank until it has connected.
    if (policy_.topology != LinkPolicy::Topology::single && !is_in_line()) waiter_->set_since(kNever);
  }
  return place;
}

// A key waits for its own server.
void LinkSet::note_full(size_t member) {
  if (const Slot* slot = find_slot(member); slot && count_links(*slot) > 0) return;
  if (view_->spec->balance == Balance::hash) return wait_for(view_->servers[member].server->hash);
  has_found_full_ = true;
}

void LinkSet::wait_for_any() {
  if (std::exchange(has_found_full_, false) && std::ranges::none_of(links_, &Link::takes_frames)) {
    wait_for(WaitingLine::kAnyServer);
  }
}

void LinkSet::leave_unwanted() {
  if (!is_in_line()) return;
  waiter_->leave_unwanted();
  if (policy_.payload == LinkPolicy::Payload::nothing) return;  // it wants a server for as long as it exists
  is_in_line() ? actor_.wake_at(actor_.now() + kWantCheck) : waiter_->set_since(kNever);
}

// A server that is not at fault, as when it refuses a client's password, is not waited for.
bool LinkSet::awaits_return() {
  if (!view_->waits() || !policy_.waits_in_line) return false;
  const size_t member = policy_.only_server == 0
                            ? view_->owner_of(policy_.origin.key)
                            : view_->servers.index_of(policy_.only_server).value_or(UpstreamView::kNoMember);
  if (member == UpstreamView::kNoMember) return false;
  const Server& server = *view_->servers[member].server;
  const bool is_out = view_->servers.is_down(server, actor_.now()) || attempt_.has_found_down;
  if (is_out) wait_for(server.hash);
  return is_out;
}

// One that kept away from a server for good would keep all behind it from that server too.
void LinkSet::forget_failures() {
  if (!is_in_line() || actor_.now() < attempt_.failed_at + kRedial) return;
  for (const auto& slot : slots_) {
    if (slot && slot->rests_until == kNever) slot->rests_until = {};
  }
}

std::optional<CloseCause> LinkSet::wait_in_line() {
  const TimePoint deadline = after(waiter_->since(), policy_.queue_timeout);
  actor_.wake_at(deadline);
  if (actor_.now() < deadline) return std::nullopt;
  waiter_.reset();
  attempt_ = {};
  return CloseCause{CloseReason::queue_timeout, Party::culvert,
                    fmt::format("upstream {} had no server for it in time", upstream_.name)};
}

std::optional<TimePoint> LinkSet::waiting_since() const {
  return waiter_ && waiter_->since() != kNever ? std::optional(waiter_->since()) : std::nullopt;
}

void LinkSet::resume_waiting(TimePoint since) {
  waiter().leave_all();
  waiter_->set_since(since);
}

void LinkSet::count_waiting_clients(size_t count) {
  if (count > 0 || waiter_) waiter().set_clients(count);
}

bool LinkSet::has_keys_waiting() { return !queue_.empty() && waiting_keys() && waiting_keys_->awaits_return(); }

// A shared link would keep its place for ever. Two clients that each held what the other waits for would too.
void LinkSet::watch_place(Link& link) {
  const std::optional<size_t> index = view_->servers.index_of(link.server());
  if (link.state() != Link::State::open || !index || !view_->servers[*index].max_connections) return;
  if (actor_.now() >= link.place_checked_ + kYieldCheck) {
    link.place_checked_ = actor_.now();
    // It is uncounted first, so that two that look at once do not each take the other to be staying.
    link.count_as_shared(false);
    const bool is_last = is_shared() && link.server().shared_links == 0;
    if (is_allowed_to_dial() && upstream_.line->wants_place(view_->servers[*index], waiter_.get(), is_last)) {
      link.is_yielding_ = true;
      return retire(link);
    }
    link.count_as_shared(is_shared());
  }
  actor_.wake_at(link.place_checked_ + kYieldCheck);
}

}  // namespace culvert
