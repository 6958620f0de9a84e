#pragma once

#include <functional>

#include "core/outlet/multiplex.h"
#include "core/upstream/link.h"

namespace culvert {

// A link that carries many clients' requests, and gives each reply to the client that asked.
class SharedLink final : public Link {
 public:
  // Finds a client's outlet among those that migrated with a link, or returns null.
  using ClientFinder = std::function<Multiplex*(uint64_t connection)>;

  SharedLink(LinkSet& set, Pool& pool);
  ~SharedLink() override;

  size_t room() const override;
  size_t load() override { return is_one_way() ? client_count_ : matcher_.in_flight(); }
  size_t push(const Batch& frames) override { return submit(nullptr, frames, kOff); }

  // Takes as many as it has room for, and says how many.
  size_t submit(Multiplex* from, const Batch& requests, Duration reply_timeout);
  void add_client(Multiplex& client);
  void remove_client(Multiplex& client, bool leaves_requests);

  bool has_undelivered() const;  // one-way messages that a close now could lose

  Mobility mobility() const override;
  // Detaches the clients, and returns those that must migrate with the link.
  std::vector<OutletClient*> save_requests(SharedLinkRecord& record);
  void restore_requests(const SharedLinkRecord& record, const ClientFinder& find);

 private:
  const Pipeline* reply_cutter() const override;
  void take_output(size_t received, const RunResult& result) override;
  void after_read() override;
  void after_write() override;
  bool awaits_replies() const override { return matcher_.in_flight() > 0; }
  bool is_worn_out() const override { return matcher_.worn_out() || channel_.has_hung_up(); }
  bool has_proved_server() const override { return has_answered_; }  // some servers close after every reply
  void lost(const CloseCause& cause) override;

  bool is_one_way() const;
  void route_replies(const Batch& batch);
  size_t requests_written() const;

  Pool& pool_;
  Matcher matcher_;
  IntrusiveList<Multiplex, &Multiplex::on_link> clients_;
  size_t client_count_ = 0;
  TimePoint quiet_until_{};
  bool was_full_ = false;
  bool is_silent_ = false;  // it has said nothing for a whole timeout
  bool has_answered_ = false;
};

}  // namespace culvert
