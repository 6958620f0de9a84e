#pragma once

#include <boost/container/flat_map.hpp>

#include "core/base/ring.h"
#include "core/outlet/lane.h"

namespace culvert {

// An upstream's servers as shards: a key belongs to one, whether that is up or not. Backups have no keys.
class ViewShards final : public Shards {
 public:
  ViewShards(const UpstreamView& view, TimePoint now) : servers_(view.servers), now_(now) {}

  Id of(Bytes key) const override;
  Id first() const override;
  Id first_up() const override;

 private:
  Id id_of(std::optional<size_t> member) const;

  const ServerSet& servers_;
  TimePoint now_;
};

// One session's lanes to shards, which all work at once, and the order of their replies.
class ShardLanes final : private Lane::Listener {
 public:
  ShardLanes(OutletClient& client, const OutletConfig& config, Session& session, Login login)
      : client_(client), config_(&config), session_(session), login_(std::move(login)) {}

  void follow(const OutletConfig& next) { config_ = &next; }  // for the lanes that it makes from now on

  // These keep requests until send().
  void add(Shards::Id shard, Bytes request) { add(shard, request, Role::whole); }
  void add(std::span<const Dispatch::Part> parts);
  void send();
  Lane& lane(Shards::Id shard) { return way_to(shard).lane; }

  // The replies whose turn has come, one for each request.
  FrameQueue release();

  template <class Visit>
  void each(const Visit& visit) const {
    for (const auto& entry : ways_) visit(entry.second->lane);
  }
  size_t held() const;
  bool was_login_refused() const { return was_login_refused_; }

  TimePoint used{};

 private:
  enum class Role : uint8_t { whole, part, last_part };

  struct Way {
    Way(ShardLanes& owner, Shards::Id shard) : lane(owner.client_, *owner.config_, owner.login_, owner, shard) {}

    Lane lane;
    FrameQueue unsent;
    FrameQueue early;  // replies
  };

  struct Turn {
    Way* way;
    uint32_t count;
    Role role;
  };

  Way& way_to(Shards::Id shard);
  void add(Shards::Id shard, Bytes request, Role role);
  void take_replies(Lane& from, const Batch& replies) override;
  void note_refused_login() override { was_login_refused_ = true; }

  OutletClient& client_;
  const OutletConfig* config_;
  Session& session_;
  const Login login_;
  boost::container::flat_map<Shards::Id, std::unique_ptr<Way>> ways_;
  Ring<Turn> turns_;
  std::vector<std::string> parts_;  // the replies so far to those of the oldest request
  bool was_login_refused_ = false;
};

}  // namespace culvert
