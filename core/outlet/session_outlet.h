#pragma once

#include "core/outlet/own_connection.h"
#include "core/outlet/shard_lanes.h"

namespace culvert {

// `mode: multiplex` for a protocol with sessions. The client's Session says where each request goes: to shared links,
// to a connection of its own, or nowhere. It changes between these only when no reply is due, so that servers run the
// requests in order.
class SessionOutlet final : public Outlet, private Lane::Listener {
 public:
  SessionOutlet(OutletClient& client, const OutletConfig& its_config);

  void advance() override;
  void flush() override;
  void review() override;
  void follow(const OutletConfig& next) override;
  std::optional<size_t> replies_owed() const override;
  bool has_session_state() const override;

  void take(const Batch& requests) override;
  void note_answered() override;
  void note_malformed(std::string_view cause) override;
  Pause blocked() const override;
  bool awaits_server() const override;

  void finish(bool close_notify) override;
  bool has_replied() const override { return is_done() && !last_reply_; }
  void close(const CloseCause& cause, bool reset) override;
  TimePoint check_peer() override { return own_ ? own_->check_peer() : kNever; }

  size_t undelivered() const override;
  size_t held() const override;

  Placement placement() const override;
  void save(OutletRecord& record) override;
  void restore(OutletRecord& record) override;

 private:
  enum class LoginState : uint8_t { settled, asked, failed, revoked };

  template <class Visit>
  void each_lane(const Visit& visit) const {
    visit(*lane_);
    if (shards_) shards_->each(visit);
  }

  const UpstreamView& view() const { return *config().upstream->view(client_.context.worker); }
  bool uses_own() const { return own_ && session_->needs_own(); }
  bool is_behind() const { return client_.replies_blocked(config()) != Pause::none; }
  Login login() const;
  size_t count_pending() const;  // without the marks of those that a step answered
  bool is_done() const;
  bool must_move() const;
  bool may_dispatch();

  size_t dispatch(const Batch& requests);  // says how many it has dealt with
  void carry_out(const Dispatch& dispatch, FrameTag tag);
  ShardLanes& shards();
  void follow_login();
  void advance_own();
  void advance_shards();
  void drop_own();

  void take_replies(Lane& from, const Batch& replies) override;
  void note_refused_login() override;
  void pass_shared(const Batch& replies);
  void answer(Bytes reply);
  void end(CloseCause cause);

  OutletClient& client_;
  std::unique_ptr<Session> session_;
  std::unique_ptr<Lane> lane_;  // with shards it carries nothing, but keeps the client's place in its pool
  std::unique_ptr<ShardLanes> shards_;
  std::unique_ptr<OwnConnection> own_;
  std::unique_ptr<std::string> last_reply_;
  FrameQueue pending_;   // that the session has not dealt with
  uint32_t shared_ = 0;  // requests that await a reply from a lane
  LoginState login_ = LoginState::settled;
  bool session_waits_ = false;
  bool is_finished_ = false;
  bool has_ended_ = false;  // it takes no more requests
};

}  // namespace culvert
