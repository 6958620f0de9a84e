#pragma once

#include <map>

#include "core/outlet/shared_link.h"
#include "core/upstream/link_set.h"
#include "core/upstream/spool.h"

namespace culvert {

// One worker's shared links to one upstream, and the clients that wait for room on them.
//
// `connections` is divided among the workers. A worker that gets none of it is no home for these clients, and passes
// them to one that is, so a link and its clients are always on one thread. An upstream with a disk queue has one home,
// and one pool there, since only that keeps its messages in order.
class Pool final : public Actor {
 public:
  // Finds or makes the pool that suits an outlet. It deletes itself once it has neither clients nor links.
  static Pool& serving(WorkerContext& context, const OutletConfig& config, const Login& login = {});
  // Makes sure that a disk queue has its pool, which sends what is in it with or without a client.
  static void open_for_queue(WorkerContext& context, const std::shared_ptr<Upstream>& upstream);
  ~Pool() override;

  void run() override;
  void recover(const std::exception& error) override;
  void review() override;
  Holding holding() const override;
  void shed() override;
  void terminate() override;

  LinkSet& links() { return links_; }
  const Login& login() const { return login_; }
  const std::shared_ptr<const LinkRules>& rules() const { return rules_; }
  bool can_sign_on() const { return rules_ || (!view().spec->has_sign_on() && login_.empty()); }
  bool is_at_home() const { return is_at_home_; }
  size_t home_for(uint64_t connection) const;

  void join() { ++clients_; }
  void leave();
  void enqueue(PooledOutlet& client);
  bool has_waiting_clients() const { return !queue_.empty() || !queues_by_member_.empty(); }

  // These take one-way messages, and add `common` to their tags. The first says how many it had room for. The second
  // takes all, from a client that cannot wait.
  size_t send(const Batch& messages, FrameTag common);
  void adopt(const Batch& messages, FrameTag common);
  void pass_on_to_heir();        // the messages that wait, if its upstream has an heir and its servers have failed
  bool has_undelivered() const;  // messages with no reply that an exit now could lose

  // In an upgrade, links stay for the clients that cannot move, and the others stop using them so that they can.
  bool can_migrate() const;
  size_t waiting_to_migrate(Mobility at_worst) const;
  // Saves one link, or the queued frames. Returns the clients that must go in the same batch.
  std::vector<OutletClient*> save_one(MigrationBatch& batch);
  void restore(SharedLinkRecord& record, const SharedLink::ClientFinder& find_client);
  void restore(const FramesRecord& queued);

 private:
  using Queue = IntrusiveList<PooledOutlet, &PooledOutlet::in_queue>;

  Pool(WorkerContext& home, std::shared_ptr<Upstream> upstream, WireProtocol wire, Login login = {});
  static Pool* find(WorkerContext& context, const Upstream& upstream, const WireProtocol& wire,
                    const Login& login = {});

  const UpstreamView& view() const { return *upstream_->view(context.worker); }
  bool has_route();
  size_t home_count() const;
  LinkPolicy link_policy();
  void follow_link_rules();
  bool may_dial() const;
  bool holds_messages() const { return wire_.one_way || !wire_.no_reply.empty(); }  // that no client waits for
  bool has_disk_queue() const;
  bool awaits_disk_queue() const;
  void follow_disk_queue();
  bool is_obsolete() const;
  bool leaves_rest_on_disk() const;
  bool can_pass_to_next_engine() const;
  void refuse_login(const Server& server, Bytes reply);
  size_t clients_without_server() const;
  size_t clients_awaiting_replies() const;
  void serve_clients();
  void serve(Queue& queue);
  void save_queue(MigrationBatch& batch);

  // Where `connections` leaves fewer links to an address than there are pools that need one, they pass a link between
  // them. Otherwise each would close it for the next, which few devices bear.
  bool can_lend_to(const Pool& other) const;
  bool ask_for_link(const Server& server);  // whether another pool has one that it can lend
  void lend_links();

  std::shared_ptr<Upstream> upstream_;
  WireProtocol wire_;
  const Login login_;
  std::shared_ptr<const OutletConfig> config_;  // of an outlet that uses it, if any has; it keeps the route alive
  std::shared_ptr<const LinkRules> rules_;
  std::shared_ptr<const UpstreamView> rules_view_;  // that they were made from
  std::optional<Spool> spool_;
  LinkSet links_;
  Queue queue_;
  std::map<size_t, Queue> queues_by_member_;  // with `hash`, of the clients whose server had no room
  size_t clients_ = 0;
  TimePoint kept_until_{};  // with no client, if it has a login
  bool is_at_home_ = false;
  bool is_terminated_ = false;
  decltype(WorkerContext::pools)::iterator entry_;
};

}  // namespace culvert
