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
  uint64_t id = 0;           // ours
  uint64_t original_id = 0;  // the client's
  bool abandoned = false;    // timed out; its id stays out of use until the late reply comes
  uint64_t number = 0;       // among the frames of its link
};

// The requests in flight on one upstream connection.
class Matcher {
 public:
  explicit Matcher(const IdLayout& layout);

  bool by_id() const { return layout_.bytes > 0; }
  size_t in_flight() const { return in_order_.size() + by_id_.size() - abandoned_; }
  bool has_abandoned() const { return abandoned_ > 0; }
  size_t free_ids() const { return id_count_ - by_id_.size(); }
  // So many ids wait for replies that never came that only a new connection helps.
  bool worn_out() const;

  // Puts our id in the frame, which has room for it. Needs a free id.
  void add(Requester* from, MutableBytes frame, TimePoint now, TimePoint deadline, uint64_t number = 0);
  // Puts the client's id back. Nothing if nobody asked for this reply.
  std::optional<Request> match(MutableBytes reply);
  void restore_id(const Request& request, MutableBytes frame) const;  // in a request that add() has changed
  void forget(const Requester* from);

  // No request is overdue before this.
  TimePoint next_deadline() const { return next_deadline_; }
  // The requests that have become overdue. By id they are abandoned; in order they stay, as the connection must end.
  // Those with a number past `written` are never overdue.
  std::vector<Request> expire(TimePoint now, uint64_t written = UINT64_MAX);
  // Starts the wait again for the requests with a number past `from` and up to `to`, which have only now been written.
  void restart(uint64_t from, uint64_t to, TimePoint now);

  std::vector<Request> requests() const;
  void restore(const Request& request);
  uint64_t next_id() const { return next_id_; }
  void set_next_id(uint64_t id) { next_id_ = id & id_mask_; }

 private:
  template <class Self, class Visit>
  static void for_each(Self& self, const Visit& visit);

  IdLayout layout_;
  uint64_t id_mask_;
  size_t id_count_;
  uint64_t next_id_ = 0;
  size_t abandoned_ = 0;
  TimePoint next_deadline_ = kNever;
  Ring<Request> in_order_;
  boost::unordered_flat_map<uint64_t, Request> by_id_;
};

}  // namespace culvert
