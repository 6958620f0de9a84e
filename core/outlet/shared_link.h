#pragma once

#include "core/outlet/multiplexed.h"
#include "core/upstream/framed_link.h"

namespace culvert {

// A link that carries many clients' requests. Owned and run by its Pool.
class SharedLink final : public FramedLink, private Sink {
 public:
  SharedLink(Pool& pool, Descriptor lease);
  ~SharedLink();

  // How many more requests it takes now.
  size_t room() const;
  size_t load() const;
  bool has_undelivered() const;  // one-way messages that a close now could lose
  // Takes as many as it has room for, and says how many. `from` is null for stranded one-way frames.
  size_t submit(Multiplexed* from, const Batch& requests, Duration reply_timeout);

  void add_rider(Multiplexed& client);
  void remove_rider(Multiplexed& client, bool leaves_requests);

  // The two halves of a turn. Each says whether the link lives on.
  bool receive();
  bool transmit();
  // Ends the clients that wait for its replies; one-way frames go back to the pool.
  void fail(const CloseCause& ending);

  bool counts_within(std::optional<uint32_t> limit) const {
    return limit_.value_or(UINT32_MAX) <= limit.value_or(UINT32_MAX);
  }
  TimePoint rest_until() const;

  Mobility mobility() const;
  void save(MigrationBatch& batch);  // with its riders
  void restore(SharedLinkRecord& record, const std::map<uint64_t, Multiplexed*>& clients);

 private:
  Pause blocked() override { return Pause::none; }
  void take(size_t received, const RunResult& result) override;
  void route_replies(const Batch& batch);
  size_t requests_written() const;
  void expire();
  void watch_lease();
  bool wind_down();

  Pool& pool_;
  Descriptor lease_;
  std::optional<uint32_t> limit_;  // of `connections`, that the lease is one of
  Matcher matcher_;
  IntrusiveList<Multiplexed, &Multiplexed::on_link> riders_;
  size_t rider_count_ = 0;
  std::string fault_;
  TimePoint heard_{};
  TimePoint quiet_until_{};
  TimePoint lease_checked_;
  TimePoint closes_at_ = kNever;
  bool is_suspect_ = false;  // it stayed silent for a whole timeout
  bool is_wanted_elsewhere_ = false;
  bool has_answered_ = false;
};

}  // namespace culvert
