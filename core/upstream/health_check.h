#pragma once

#include <vector>

#include "core/upstream/check_answer.h"
#include "core/upstream/server_handshake.h"

namespace culvert {

// Checks one server's health, for as long as it is a member of an upstream that has `health`. That goes on while an
// engine stops, since its last clients still need to know. All checks run on the first worker, so a server is checked
// once for the whole process.
class HealthCheck final : public Actor {
 public:
  struct Exchange {
    std::string send;
    std::string expect;
  };

  HealthCheck(WorkerContext& home, std::shared_ptr<Upstream> upstream, std::shared_ptr<Server> server);

  void run() override;
  void recover(const std::exception& error) override;
  void review() override;

  const Server& server() const { return *server_; }

 private:
  const UpstreamView& view() const { return *upstream_->view(context.worker); }
  const Member& member() const { return view().servers[*view().servers.index_of(*server_)]; }
  bool is_needed() const;
  HealthSpec wanted() const;
  std::string request(bool has_own_port) const;
  void begin();
  void dial(bool has_own_port);
  void delegate();
  void await_link();
  void judge_by_traffic();
  void advance();
  void ask();
  void converse();
  void conclude(const std::optional<std::string>& error);
  void rest();

  std::shared_ptr<Upstream> upstream_;
  std::shared_ptr<Server> server_;
  HealthSpec health_;  // as it was when the check began
  HealthStreak streak_;
  Descriptor lease_;
  Descriptor lease_request_;
  Channel channel_;
  std::optional<ServerHandshake> handshake_;
  std::vector<Exchange> steps_;                // that are left: any sign-on, and then the check itself
  CheckAnswer answer_;                         // to the first of them
  SharedCheck delegated_ = SharedCheck::none;  // how far a shared link was last seen to have got with it
  TimePoint began_{};
  TimePoint due_at_{};  // the check's deadline, or between checks the next one's start
};

}  // namespace culvert
