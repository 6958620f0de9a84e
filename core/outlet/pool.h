#pragma once

#include <unordered_map>

#include "core/outlet/shared_link.h"

namespace culvert {

// One worker's shared links to one upstream, and the clients that wait for room on them.
//
// `connections` is divided among the workers. A worker that gets none of it is no home for these clients, and passes
// them to one that is, so a link and its clients are always on one thread.
class Pool final : public Actor {
 public:
  static Pool& serving(WorkerContext& context, const std::shared_ptr<const Route>& route);
  ~Pool() override;

  void run() override;
  void recover(const std::exception& error) override;
  void review() override;
  size_t held() const override;
  void shed() override;

  const Route& route() const { return *route_; }
  const std::shared_ptr<const Route>& shared_route() const { return route_; }
  Upstream& upstream() const { return *route_->upstream; }
  const UpstreamView& view() const { return *view_; }
  const WireProtocol& protocol() const { return protocol_; }
  bool is_one_way() const { return protocol_.one_way; }
  bool is_at_home() const { return quota_ > 0; }
  size_t home_for(uint64_t connection) const;

  void join(const Multiplexed& client);
  void leave(const Multiplexed& client);
  void enqueue(Multiplexed& client);
  bool has_queue() const { return !queue_.empty() || !queues_by_member_.empty() || !stranded_.empty(); }
  void strand(FrameQueue& frames) { stranded_.take_over(frames); }

  // A link with room, if there is one. Dials where one more would help.
  SharedLink* choose(uint64_t key);
  bool keeps_using(const SharedLink& link) const;

  // In an upgrade, links stay for the clients that cannot move, and the others stop using them so that they can.
  bool can_move() const { return pinned_ == 0 && !view_->spec->tls; }
  bool holds_back(const Multiplexed& client) const { return context.moving && !can_move() && !client.is_pinned(); }
  bool has_undelivered() const;
  size_t waiting_to_move() const;
  bool save_one(MigrationBatch& batch);
  void restore(SharedLinkRecord& record, const std::map<uint64_t, Multiplexed*>& clients);
  void restore(const FramesRecord& stranded);

 private:
  using Queue = IntrusiveList<Multiplexed, &Multiplexed::in_queue>;

  // All that concerns one server.
  struct Berth {
    std::shared_ptr<Server> server;
    std::vector<std::unique_ptr<SharedLink>> links;
    TimePoint rests_until{};
    Descriptor wish;  // for a lease
  };

  Pool(WorkerContext& home, std::shared_ptr<const Route> route);

  Berth& berth_of(const std::shared_ptr<Server>& server);
  SharedLink* best_link(size_t member);
  void dial(Berth& berth, size_t member);
  std::optional<size_t> pick(uint64_t key);
  void serve_queues();
  void serve(Queue& queue);
  void save_stranded(MigrationBatch& batch);
  void retire_surplus(Berth& berth);
  template <class Step>
  void each_link(const Step& lives_on);
  template <class Visit>
  void visit_links(const Visit& visit) const;

  std::shared_ptr<const Route> route_;
  WireProtocol protocol_;
  std::shared_ptr<const UpstreamView> view_;
  size_t quota_ = 0;                            // of links to each server
  std::unordered_map<uint64_t, Berth> berths_;  // by Server::hash
  Queue queue_;
  std::map<size_t, Queue> queues_by_member_;  // with `hash`, of the clients whose server had no room
  FrameQueue stranded_;
  size_t clients_ = 0;
  size_t pinned_ = 0;
  bool has_wishes_ = false;
  std::multimap<const Upstream*, Pool*>::iterator entry_;
};

}  // namespace culvert
