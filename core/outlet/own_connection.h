#pragma once

#include "core/outlet/framed_dedicated.h"
#include "core/outlet/link_rules.h"

namespace culvert {

// A connection for one session alone, while that cannot share. It signs on by the rules of the session's login.
class OwnConnection final : public FramedDedicated {
 public:
  OwnConnection(OutletClient& client, const OutletConfig& its_config, Session& session,
                std::shared_ptr<const LinkRules> rules = {}, Shards::Id shard = Shards::kAny)
      : FramedDedicated(client, its_config), session_(session), rules_(std::move(rules)), shard_(shard) {}
  ~OwnConnection() override { close({}, false); }

  using FramedDedicated::is_connected;
  bool has_no_server() const { return has_no_server_; }
  // Whether, while it is not needed, it is fit to be used again.
  bool is_at_rest() const { return !channel_.can_read() && !channel_.has_hung_up() && !channel_.is_finished(); }

  TimePoint needed{};

 private:
  LinkPolicy dial_policy() const override;
  void give_up(CloseCause /*cause*/) override { has_no_server_ = true; }
  void deliver(const Batch& replies) override;

  Session& session_;
  const std::shared_ptr<const LinkRules> rules_;
  const Shards::Id shard_;
  bool has_no_server_ = false;
};

}  // namespace culvert
