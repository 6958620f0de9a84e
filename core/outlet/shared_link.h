#pragma once

#include <functional>

#include "core/outlet/multiplex.h"
#include "core/outlet/pooled_link.h"

namespace culvert {

// A link that carries many clients' requests, and gives each reply to the client that asked.
class SharedLink final : public PooledLink {
 public:
  // Finds a client's outlet among those that migrated with a link, or returns null.
  using ClientFinder = std::function<Multiplex*(uint64_t connection)>;

  // `config` is of any outlet that may use it.
  SharedLink(LinkSet& set, const OutletConfig& config);
  ~SharedLink() override;

  size_t room() const override;
  size_t load() override { return matcher_.in_flight(); }
  size_t held() const override;

  // Takes as many as it has room for, and says how many. `retries_all` stands for `may_retry` in each tag.
  size_t submit(Multiplex& from, const Batch& requests, bool retries_all);
  void add_client(Multiplex& client) { clients_.push_back(client); }
  void remove_client(Multiplex& client, bool leaves_requests);

  Mobility mobility() const override;
  // Detaches the clients, and returns those that must migrate with the link.
  std::vector<OutletClient*> save_requests(SharedLinkRecord& record);
  void restore_requests(const SharedLinkRecord& record, const ClientFinder& find);

 private:
  const Pipeline* reply_cutter() const override { return &*config_.cutter; }
  void take_output(size_t received, const RunResult& result) override;
  void after_read() override;
  void after_write() override;
  bool awaits_replies() const override { return matcher_.in_flight() > 0; }
  bool is_worn_out() const override { return matcher_.worn_out(); }
  void settle(Settlement& settlement, const CloseCause& cause) override;

  void route_replies(const Batch& batch);
  void time_out(const Request& request);
  size_t requests_written() const;

  const OutletConfig& config_;
  Matcher matcher_;
  boost::unordered_flat_map<uint64_t, Buffer> retries_;  // the requests that may be sent once more, by number
  IntrusiveList<Multiplex, &Multiplex::on_link> clients_;
  uint64_t begun_ = 0;                  // the frames that had been, after the last write
  TimePoint left_over_since_ = kNever;  // since a write last got on, if it left a request unbegun
  bool is_silent_ = false;              // it has said nothing for a whole timeout
};

}  // namespace culvert
