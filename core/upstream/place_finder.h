#pragma once

#include <memory>
#include <optional>

#include "core/upstream/server_ref.h"
#include "core/upstream/waiting_line.h"

namespace culvert {

class LinkSet;

// Gets the places within `max_connections` for one LinkSet, which owns it. It keeps the set's turn in the upstream's
// WaitingLine while a server is full, or down under `on_down: wait`.
class PlaceFinder {
 public:
  explicit PlaceFinder(LinkSet& set) : set_(set) {}

  // Whether a member has a place for the set, and one such place. With none, the set may join the line.
  bool has_place(size_t member);
  ServerRef take_place(size_t member);
  // Whether a link of the set should close, so that another gets its place.
  bool is_place_wanted(const Member& member, bool is_last_shared) const;

  // These bracket a search among the members. If that finds only full ones, and no link will do, the set waits for any.
  void begin_search() { has_found_full_ = false; }
  void fail_search();

  void wait_for(uint64_t server);
  void leave_unwanted();  // once in each run, before any search
  void leave_all();
  void give_up_turn() { waiter_.reset(); }
  bool is_in_line() const { return waiter_ && waiter_->is_waiting(); }
  bool has_asked() const { return waiter_ && waiter_->has_asked(); }  // for a place, in this run

  std::optional<TimePoint> waiting_since() const;
  void resume_waiting(TimePoint since);
  void count_clients(size_t count);

 private:
  WaitingLine& line() const;
  WaitingLine::Waiter& waiter();
  void note_full(size_t member);

  LinkSet& set_;
  std::unique_ptr<WaitingLine::Waiter> waiter_;  // few sets ever wait
  bool has_found_full_ = false;
};

}  // namespace culvert
