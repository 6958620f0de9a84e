#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "core/upstream/connector.h"
#include "core/upstream/link.h"
#include "core/upstream/place_finder.h"
#include "core/upstream/slow_start.h"
#include "core/upstream/upstream.h"

namespace culvert {

class WaitingKeys;

// The links of one outlet to one upstream, and the frames that none of them can take yet. No other code picks a server,
// dials it, leaves it alone after a failure, retires a link, gives its frames to another or counts them as lost. It
// runs as a part of its actor, whose run() calls advance() first and flush() last.
class LinkSet {
 public:
  LinkSet(Actor& actor, Upstream& upstream, LinkPolicy policy);
  ~LinkSet();

  Actor& actor() const { return actor_; }
  Upstream& upstream() const { return upstream_; }
  const UpstreamView& view() const { return *view_; }
  const LinkPolicy& policy() const { return policy_; }
  const std::vector<std::unique_ptr<Link>>& links() const { return links_; }
  bool is_shared() const { return policy_.topology == LinkPolicy::Topology::shared; }
  bool has_link_to(size_t member) const;

  LeaseKeys lease_keys(const Server& server) const;

  // The member that a key goes to now, a link with room to a member, and the two in one. They dial where one more
  // link would help.
  std::optional<size_t> pick_member(uint64_t key);
  Link* link_to(size_t member);
  Link* pick(uint64_t key);
  // The member that a key goes to, or else waits for under `on_down: wait`.
  std::optional<size_t> awaited_member(uint64_t key);
  // Whether a client that has been using this link may go on.
  bool keeps_using(const Link& link) const;

  // For a single link: dials unless there is one. Returns the reason once no server is left to try or to wait for.
  std::optional<CloseCause> connect() { return connector_.connect(); }
  // Takes the socket of a link that has just opened, for good.
  ServerRef extract(Link& link, Channel& into);

  // It waits for a server that is full, or down under `on_down: wait`.
  bool is_in_line() const { return places_.is_in_line(); }
  // These let a client keep its turn and its deadline when it moves.
  std::optional<TimePoint> waiting_since() const { return places_.waiting_since(); }
  void resume_waiting(TimePoint since) { places_.resume_waiting(since); }
  void count_waiting_clients(size_t count) { places_.count_clients(count); }  // that these links are needed for
  bool has_keys_waiting();                                                    // for a server that is down

  // These add `common` to the frames' tags. The first gives frames to links, up to one that none can take, and says how
  // many it gave. The second queues the rest.
  size_t offer(const Batch& frames, FrameTag common = {});
  void send(const Batch& frames, FrameTag common = {});
  void send_queued();
  FrameQueue& queue() { return queue_; }
  const FrameQueue& queue() const { return queue_; }
  bool holds_back_frames() const;      // its queue keeps new ones waiting
  bool has_queued_for(size_t member);  // under `on_down: wait`
  Pause pause() const;                 // why a client waits, when its frames do
  // Moves the frames that no link has begun back to the queue.
  void recall_unbegun();
  // Visits all frames that are not yet delivered, those of each link in order and ahead of the queue.
  void each_undelivered(const std::function<void(FrameQueue&)>& visit);

  void count_lost(size_t messages, LossReason reason, std::string_view server = {}) const;
  size_t discard_queue(LossReason reason);  // says how many it held
  // Discards the frames that have found no server within the policy's `queue_timeout`, and says whether it did.
  bool expire();

  // Moves handshakes on, reads replies, and deals with links that have ended.
  void advance();
  // Writes, and closes the retired links that are done.
  void flush();
  // Follows a change of the upstream's servers.
  void review();
  // The most links to each server. Others are retired at the next review().
  void set_quota(size_t quota) { quota_ = quota; }
  void set_policy(LinkPolicy policy) { policy_ = std::move(policy); }
  // Nobody waits for a link any more, so other holders may keep their leases.
  void cancel_lease_requests();

  // Retires every link, but for one that is being dialled for its frames.
  void finish();
  // These end links at once. What their servers cannot have read goes back to the queue.
  void reset(Link& link, const CloseCause& cause, LossReason reason);
  void reset(const CloseCause& cause, LossReason reason);
  // With `recalls`, so does what the kernel has not sent. Without, the kernel goes on sending if that ends a frame.
  void close(const CloseCause& cause, LossReason reason, bool recalls = false);

  size_t held_for_retry() const;  // frames that servers have acknowledged
  void give_up_retries();
  size_t held() const;
  size_t backlog() const;      // the bytes that no socket has taken
  size_t undelivered() const;  // with those that servers have not acknowledged

  Mobility mobility() const;
  // Takes a link out of service. One that is still dialling has no record.
  std::optional<LinkRecord> save(Link& link);
  void save(OutletRecord& record);
  // review() must follow.
  Link& restore(LinkRecord& record);
  void restore(OutletRecord& record);

 private:
  friend class Connector;
  friend class Dealer;
  friend class WaitingKeys;

  // All that concerns one server.
  struct Slot {
    TimePoint next_dial() const { return std::max(rests_until, next_lease); }

    std::shared_ptr<Server> server;
    IntrusiveList<Link, &Link::in_slot_> links{};
    TimePoint rests_until{};
    TimePoint next_lease{};  // unlike a rest, this sends no key to another server
    Descriptor lease_request{};
    // The link that the deal of this number chose. A link fills only when it is written to, so the choice holds.
    uint64_t deal = 0;
    Link* chosen = nullptr;
  };

  bool requeues() const { return policy_.payload != LinkPolicy::Payload::requests; }
  bool is_allowed_to_dial() const { return !policy_.may_dial || policy_.may_dial(); }
  Slot* find_slot(size_t member) const { return member < slots_.size() ? slots_[member].get() : nullptr; }
  Slot& slot_of(size_t member);
  Slot* slot_of(const Link& link);
  void index_slots();

  Tier tier() const;
  // Returns a member or UpstreamView::kNoMember.
  template <class Accepts>
  size_t choose(RotationCursor& cursor, uint64_t key, const Accepts& accepts) {
    if (view_->waits()) {
      const size_t owner = view_->owner_of(key);
      return owner != UpstreamView::kNoMember && accepts(owner) ? owner : UpstreamView::kNoMember;
    }
    const auto load = [this](size_t member) { return load_of(member); };
    places_.begin_search();
    const size_t picked = view_->spec->slow_start == Duration::zero()
                              ? view_->pick(cursor, key, accepts, load)
                              : pick_with_slow_start(*view_, actor_.now(), cursor, key, std::ref(accepts), load);
    if (picked == UpstreamView::kNoMember) places_.fail_search();
    return picked;
  }
  bool can_take(size_t member, Tier tier);
  size_t load_of(size_t member) const;
  size_t count_links(const Slot& slot) const;

  Link* dial(size_t member);
  Link* start_dial(size_t member);  // null if it has no place there
  Descriptor take_lease(Slot& slot, uint32_t limit);
  void watch_lease(Link& link);
  void watch_place(Link& link);
  std::unique_ptr<Link> make_link();
  void forget_failures();

  WaitingKeys* waiting_keys();  // null unless it lets frames go past others
  void dial_failed(Link& link, CloseCause cause);
  bool can_leave_relay(const Link& link) const;
  bool suits(const Link& link) const;
  void retire(Link& link);
  void read_from(Link& link);
  void settle(Link& link, LinkEnd how, const CloseCause& cause, LossReason reason);
  void rest_server(const Link& link);
  void end(Link& link, LinkEnd how, const CloseCause& cause, LossReason reason);
  void erase_closed();
  void report_waiting(size_t for_dials);

  Actor& actor_;
  Upstream& upstream_;
  LinkPolicy policy_;
  std::shared_ptr<const UpstreamView> view_;
  std::vector<std::unique_ptr<Slot>> slots_;  // by member, made when a server is first used
  std::vector<std::unique_ptr<Link>> links_;
  FrameQueue queue_;
  TimePoint waiting_since_ = kNever;  // for any server to take a frame
  size_t quota_ = 1;
  uint64_t deals_ = 0;
  bool has_lease_requests_ = false;
  Connector connector_{*this};
  PlaceFinder places_{*this};
  std::unique_ptr<WaitingKeys> waiting_keys_;
};

}  // namespace culvert
