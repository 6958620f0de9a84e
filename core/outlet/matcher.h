#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/base/bytes.h"
#include "core/base/ring.h"
#include "core/base/time.h"
#include "core/spec/spec.h"

namespace culvert {

// Whoever waits for a reply.
class Requester {};

struct Request {
  Requester* from = nullptr;  // null once it has left
  TimePoint sent{};
  TimePoint deadline = kNever;
  uint64_t id = 0;                // ours
  uint64_t original_id = 0;       // the client's
  bool abandoned = false;         // timed out; its id stays out of use until the late reply comes
  bool is_broadcast = false;      // it may well get no reply
  bool is_own = false;            // it keeps the place of a question of culvert's, and has no number
  std::optional<uint16_t> key{};  // that picked its server
  uint64_t number = 0;            // among the frames of its link
};

// The requests in flight on one upstream connection.
class Matcher {
 public:
  explicit Matcher(const IdLayout& layout);
  // For ids that the caller writes and reads.
  static Matcher with_ids_up_to(uint64_t last);

  bool by_id() const { return by_ids_; }
  size_t in_flight() const { return in_order_.size() + by_id_.size() - abandoned_; }
  bool has_abandoned() const { return abandoned_ > 0; }
  size_t free_ids() const { return id_count_ - by_id_.size(); }
  // So many ids wait for replies that never came that only a new connection helps.
  bool worn_out() const;

  // Puts our id in the frame, which has room for it. Needs a free id.
  void add(Requester* from, MutableBytes frame, TimePoint now, TimePoint deadline, uint64_t number = 0,
           std::optional<uint16_t> key = {}, bool is_broadcast = false);
  void insert(const Request& request);  // that has its id
  uint64_t take_id();                   // needs a free one
  std::optional<uint64_t> id_in(Bytes request) const;
  const Request* find(uint64_t id) const;
  const Request* peek(Bytes reply) const;  // the one that match() would give
  // How many of those in flight by id are broadcasts: all, or one client's.
  size_t broadcasts() const { return broadcasts_; }
  size_t broadcasts_of(const Requester* from) const;

  // Puts the client's id back. Nothing if nobody asked for this reply. With `interim`, which is now, the request stays
  // and its wait starts again.
  std::optional<Request> match(MutableBytes reply, TimePoint interim = kNever);
  std::optional<Request> match_id(uint64_t id, TimePoint interim = kNever);
  // Whether a request with a number up to `written` awaits a reply. In order, culvert's own counts.
  bool awaits_reply(uint64_t written) const;
  void remove_own();                                                  // in order, only if it is the oldest
  void restore_id(const Request& request, MutableBytes frame) const;  // in a request that add() has changed
  void forget(const Requester* from);
  void forget(std::span<const uint64_t> numbers);  // whose these requests are; sorted

  // No request is overdue before this.
  TimePoint next_deadline() const { return next_deadline_; }
  // The requests that have become overdue. By id they are abandoned; in order they stay, as nobody's.
  // Those with a number past `written` are never overdue.
  std::vector<Request> expire(TimePoint now, uint64_t written = UINT64_MAX);
  // Starts the wait again for the requests with a number past `from` and up to `to`, which have only now been written.
  void restart(uint64_t from, uint64_t to, TimePoint now);

  std::vector<Request> requests() const;
  uint64_t next_id() const { return next_id_; }
  void set_next_id(uint64_t id) { next_id_ = id <= last_id_ ? id : id % (last_id_ + 1); }

 private:
  template <class Self, class Visit>
  static void for_each(Self& self, const Visit& visit);

  Matcher(const IdLayout& layout, std::optional<uint64_t> last_id);
  void restart(Request& request, TimePoint now);

  IdLayout layout_;
  bool by_ids_;
  uint64_t last_id_;
  size_t id_count_;
  uint64_t next_id_ = 0;
  size_t abandoned_ = 0;
  size_t broadcasts_ = 0;
  TimePoint next_deadline_ = kNever;
  TimePoint last_interim_{};  // in order, which those behind its request wait for too
  Ring<Request> in_order_;
  boost::unordered_flat_map<uint64_t, Request> by_id_;
};

}  // namespace culvert
