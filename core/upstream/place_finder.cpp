#include "core/upstream/place_finder.h"

#include <algorithm>

#include "core/upstream/link_set.h"

namespace culvert {
namespace {

constexpr Duration kWantCheck = 100ms;

}  // namespace

WaitingLine& PlaceFinder::line() const { return *set_.upstream().line; }

WaitingLine::Waiter& PlaceFinder::waiter() {
  if (!waiter_) {
    waiter_ = std::make_unique<WaitingLine::Waiter>(set_.upstream().line, set_.actor(), set_.is_shared(),
                                                    set_.policy().client);
  }
  return *waiter_;
}

bool PlaceFinder::has_place(size_t member) {
  if (line().has_place(set_.view().servers[member], waiter_.get())) return true;
  note_full(member);
  return false;
}

ServerRef PlaceFinder::take_place(size_t member) {
  ServerRef place = line().take_place(set_.view().servers[member], waiter_.get());
  if (!place) {
    note_full(member);
    fail_search();
  } else if (waiter_) {
    waiter_->leave(place->hash);
    set_.is_shared() ? waiter_->leave(WaitingLine::kAnyServer) : waiter_->leave_all();
    // A single link keeps its rank until it has connected.
    if (set_.policy().topology != LinkPolicy::Topology::single && !is_in_line()) waiter_->set_since(kNever);
  }
  return place;
}

bool PlaceFinder::is_place_wanted(const Member& member, bool is_last_shared) const {
  return line().wants_place(member, waiter_.get(), is_last_shared);
}

// A key waits for its own server.
void PlaceFinder::note_full(size_t member) {
  if (set_.has_link_to(member)) return;
  if (set_.view().spec->balance == Balance::hash) return wait_for(set_.view().servers[member].server->hash);
  has_found_full_ = true;
}

void PlaceFinder::fail_search() {
  if (std::exchange(has_found_full_, false) && std::ranges::none_of(set_.links(), &Link::takes_frames)) {
    wait_for(WaitingLine::kAnyServer);
  }
}

void PlaceFinder::wait_for(uint64_t server) {
  if (set_.policy().waits_in_line) waiter().wait_for(server);
}

void PlaceFinder::leave_unwanted() {
  if (!is_in_line()) return;
  waiter_->leave_unwanted();
  if (set_.policy().payload == LinkPolicy::Payload::nothing) return;  // it wants a server for as long as it exists
  is_in_line() ? set_.actor().wake_at(set_.actor().now() + kWantCheck) : waiter_->set_since(kNever);
}

void PlaceFinder::leave_all() {
  if (waiter_) waiter_->leave_all();
}

std::optional<TimePoint> PlaceFinder::waiting_since() const {
  return waiter_ && waiter_->since() != kNever ? std::optional(waiter_->since()) : std::nullopt;
}

void PlaceFinder::resume_waiting(TimePoint since) {
  waiter().leave_all();
  waiter_->set_since(since);
}

void PlaceFinder::count_clients(size_t count) {
  if (count > 0 || waiter_) waiter().set_clients(count);
}

}  // namespace culvert
