#pragma once

#include <map>

#include "core/outlet/shared_link.h"
#include "core/upstream/link_set.h"

namespace culvert {

// One worker's shared links to one upstream, and the clients that wait for room on them.
//
// `connections` is divided among the workers. A worker that gets none of it is no home for these clients, and passes
// them to one that is, so a link and its clients are always on one thread.
class Pool final : public Actor {
 public:
  // Finds or makes the pool that suits an outlet. It deletes itself once it has neither clients nor links.
  static Pool& serving(WorkerContext& context, const OutletConfig& config);
  ~Pool() override;

  void run() override;
  void recover(const std::exception& error) override;
  void review() override;
  size_t held() const override;
  void shed() override;

  const OutletConfig& config() const { return config_; }  // of the first outlet that used it
  bool is_at_home() const { return is_at_home_; }
  size_t home_for(uint64_t connection) const;

  void join(const Multiplex& client);
  void leave(const Multiplex& client);
  void enqueue(Multiplex& client);
  bool has_queue() const { return !queue_.empty() || !queues_by_member_.empty() || !links_.queue().empty(); }

  // A link with room, if there is one.
  SharedLink* pick(uint64_t key) { return static_cast<SharedLink*>(links_.pick(key)); }
  bool keeps_using(const SharedLink& link) const { return links_.keeps_using(link); }
  bool has_undelivered() const;

  // In an upgrade, links stay for the clients that cannot move, and the others stop using them so that they can.
  bool can_migrate() const { return staying_ == 0 && !links_.view().spec->tls; }
  size_t waiting_to_migrate() const;
  // Saves one link, or the queued frames. Returns the clients that must go in the same batch.
  std::vector<OutletClient*> save_one(MigrationBatch& batch);
  void restore(SharedLinkRecord& record, const SharedLink::ClientFinder& find);
  void restore(const FramesRecord& queued);

 private:
  using Queue = IntrusiveList<Multiplex, &Multiplex::in_queue>;

  Pool(WorkerContext& home, const OutletConfig& config);

  LinkPolicy link_policy();
  void serve_queues();
  void serve(Queue& queue);
  void save_queue(MigrationBatch& batch);

  std::shared_ptr<const Route> route_;
  const OutletConfig& config_;
  LinkSet links_;
  Queue queue_;
  std::map<size_t, Queue> queues_by_member_;  // with `hash`, of the clients whose server had no room
  size_t clients_ = 0;
  size_t staying_ = 0;  // of those, how many can never migrate
  bool is_at_home_ = false;
  std::multimap<const Upstream*, Pool*>::iterator entry_;
};

}  // namespace culvert
