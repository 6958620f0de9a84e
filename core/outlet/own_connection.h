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
  void give_up(CloseCause /*cause*/) override { has_no_server_ = true; }
  bool has_no_server() const { return has_no_server_; }
  Bytes refusal() const {
    return has_no_server_ ? refusal_ : Bytes();
  }  // the server's reply to the login, if that is why
  // Whether, while it is not needed, it is fit to be used again.
  bool is_reusable() const;
  bool has_failed() const { return channel_.failed(); }
  void review() override;

  TimePoint needed{};

 private:
  LinkPolicy dial_policy() const override;
  void deliver(const Batch& replies) override;

  Session& session_;
  const std::shared_ptr<const LinkRules> rules_;
  const Shards::Id shard_;
  mutable std::string refusal_;
  bool has_no_server_ = false;
  bool have_servers_changed_ = false;
};

}  // namespace culvert
