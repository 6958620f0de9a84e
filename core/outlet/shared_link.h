#pragma once

#include <functional>

#include "core/outlet/multiplex.h"
#include "core/outlet/pooled_link.h"
#include "core/outlet/recall.h"

namespace culvert {

// A link that carries many clients' requests, and gives each reply to the client that asked.
class SharedLink final : public PooledLink {
 public:
  // Finds a client's outlet among those that migrated with a link, or returns null.
  using ClientFinder = std::function<Multiplex*(uint64_t connection)>;

  // How many requests a link took, and what is wrong with the next one, if it is not a lack of room.
  struct Submitted {
    size_t count = 0;
    bool awaits_turn = false;
    std::string_view refusal{};    // why it is a bad frame
    bool is_script_error = false;  // that is
  };

  // `config` is of any outlet that may use it.
  SharedLink(LinkSet& set, const std::shared_ptr<const LinkRules>& rules, const OutletConfig& config);
  ~SharedLink() override;

  size_t room() const override;
  size_t allowance() const override;
  size_t load() override { return matcher_.in_flight(); }
  size_t held() const override;

  // `retries_all` stands for `may_retry` in each tag.
  Submitted submit(Multiplex& from, const Batch& requests, bool retries_all);
  // It takes no more requests until it has no reply to wait for.
  void drain() { is_draining_ = true; }
  void add_client(Multiplex& client) {
    clients_.push_back(client);
    ++client_count_;
  }
  size_t client_count() const { return client_count_; }
  void remove_client(Multiplex& client, bool leaves_requests);

  // No request is on it that anybody waits for.
  bool is_idle() const { return matcher_.in_flight() == 0 && frames_.empty() && client_count_ == 0; }
  bool is_used_since_arrival() const { return frames_taken() > taken_at_arrival_; }

  Mobility mobility() const override;
  // Detaches the clients, and returns those that must migrate with the link.
  std::vector<OutletClient*> save_requests(SharedLinkRecord& record);
  void restore_requests(const SharedLinkRecord& record, const ClientFinder& find);

  // Another pool that gets it once it is idle; until then it takes no requests. That pool may have gone.
  const Pool* borrower = nullptr;

 private:
  const Pipeline* reply_cutter() const override { return &*config_.cutter; }
  void take_output(size_t received, const RunResult& result) override;
  void after_read() override;
  void after_write() override;
  bool awaits_replies() const override { return matcher_.in_flight() > (is_asking_ ? 1 : 0); }
  bool is_worn_out() const override { return is_blocked_ || matcher_.worn_out() || PooledLink::is_worn_out(); }
  void settle(Settlement& settlement, const CloseCause& cause) override;
  bool make_way(Bytes frame) override;
  void after_question() override;
  bool has_replies() const override { return true; }
  bool takes_turns() const override { return !matcher_.by_id(); }

  static void start_over(FrameWriter& frames);
  Matcher make_matcher() const;
  MatchRules::Memory memory(Direction way) { return {actor().context.workspaces.inspection, joined_[way]}; }
  size_t free_places() const;
  size_t places_for(const Multiplex& client) const;
  bool is_in_use(uint64_t id);
  void seed_ids();

  // Each direction has a quick way, and one for messages that must be looked into.
  size_t submit_batch(Multiplex& from, const Batch& requests, bool retries_all);
  Submitted submit_each(Multiplex& from, const Batch& requests, bool retries_all);
  bool add_request(Multiplex& from, Bytes frame, const MatchRules::Reading& reading, FrameTag tag, bool is_broadcast);
  void route_batch(const Batch& batch);
  void route_each(const Batch& batch);
  bool pass_on(const Request& request, Bytes frame, const MatchRules::Reading& reading);
  void refuse_stray_reply();
  void after_replies(bool has_answered);
  void time_out(const Request& request);
  void give_up(const Request& request, const CloseCause& cause);

  // These are for a gateway's links.
  bool is_serial() const { return gateway_ && gateway_->traits().silence != Duration::zero() && takes_turns(); }
  bool is_paused() const { return gateway_ && actor().now() < paused_until_; }
  void pause(Duration time) { paused_until_ = std::max(paused_until_, actor().now() + time); }
  bool fits(const Request* request, Bytes reply);
  void clear_line(std::span<const Request> overdue);
  void drop_part_of_reply(bool has_timed_out);
  void learn_cap();
  void excuse_unanswered(const Settlement& settlement, const CloseCause& cause);

  const OutletConfig& config_;
  const MatchRules* const matching_;
  const GatewayRules* const gateway_;
  Matcher matcher_;
  Recall recall_;
  FrameWriter requests_out_;
  FrameWriter replies_out_;
  ByDirection<std::string> joined_;
  GatewayRules::Memory opened_;
  IntrusiveList<Multiplex, &Multiplex::on_link> clients_;
  size_t client_count_ = 0;
  uint64_t taken_at_arrival_ = 0;
  uint64_t begun_ = 0;                  // the frames that had been, after the last write
  TimePoint left_over_since_ = kNever;  // since a write last got on, if it left a request unbegun
  TimePoint paused_until_{};            // after a broadcast, or for the silence below
  bool awaits_silence_ = false;         // on a serial line, after a timeout
  bool is_silent_ = false;              // it has said nothing for a whole timeout
  bool is_draining_ = false;
  bool is_asking_ = false;        // the matcher keeps the place of the session's question
  bool is_blocked_ = false;       // an id is wanted whose late reply may never come
  bool is_inside_stray_ = false;  // in order: a message has begun while no reply was due
};

}  // namespace culvert
