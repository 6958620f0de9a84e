#include "core/outlet/shard_lanes.h"

#include "core/base/hash.h"

namespace culvert {
namespace {

constexpr Shards::Id kNoShard = 1;  // its requests find no server

}  // namespace

Shards::Id ViewShards::id_of(std::optional<size_t> member) const {
  return member && *member < servers_.members().size() ? servers_[*member].server->hash : kNoShard;
}

Shards::Id ViewShards::of(Bytes key) const {
  return id_of(servers_.hash(stable_hash(key), [this](size_t member) { return !servers_[member].backup; }));
}

Shards::Id ViewShards::first() const {
  return id_of(std::ranges::find(servers_.members(), false, &Member::backup) - servers_.members().begin());
}

Shards::Id ViewShards::first_up() const {
  for (size_t member = 0; member < servers_.members().size(); ++member) {
    if (servers_.serves(member, Tier::primary, now_)) return id_of(member);
  }
  return first();
}

ShardLanes::Way& ShardLanes::way_to(Shards::Id shard) {
  std::unique_ptr<Way>& way = ways_[shard];
  if (!way) way = std::make_unique<Way>(*this, shard);
  return *way;
}

void ShardLanes::add(Shards::Id shard, Bytes request, Role role) {
  Way* const way = &way_to(shard);
  way->unsent.push(request);
  if (role == Role::whole && !turns_.empty() && turns_.back().way == way && turns_.back().role == role) {
    ++turns_.back().count;
  } else {
    push_back(turns_, {way, 1, role});
  }
}

void ShardLanes::add(std::span<const Dispatch::Part> parts) {
  for (const Dispatch::Part& part : parts)
    add(part.shard, part.bytes, &part == &parts.back() ? Role::last_part : Role::part);
}

void ShardLanes::send() {
  for (const auto& [shard, way] : ways_) {
    if (!way->unsent.empty()) way->lane.take(std::exchange(way->unsent, {}).view());
  }
}

// Those of several shards that come in one turn go to the client in one write.
void ShardLanes::take_replies(Lane& from, const Batch& replies) {
  ways_.at(from.shard())->early.push(replies);
  client_.wake();
}

FrameQueue ShardLanes::release() {
  FrameQueue replies;
  while (!turns_.empty() && !turns_.front().way->early.empty()) {
    auto& [way, owed, role] = turns_.front();
    const Batch ready = head_of(way->early.view(), std::min<size_t>(owed, way->early.count()));
    if (role == Role::whole) {
      replies.push(ready);
    } else {
      parts_.emplace_back(ready.wire);
    }
    if (role == Role::last_part) {
      std::string joined;
      session_.join(std::exchange(parts_, {}), joined);
      replies.push(joined);
    }
    owed -= ready.sizes.size();
    way->early.pop(ready.sizes.size());
    if (owed == 0) turns_.pop_front();
  }
  return replies;
}

size_t ShardLanes::held() const {
  size_t bytes = 0;
  for (const auto& [shard, way] : ways_) bytes += way->lane.held() + way->early.held();
  for (const std::string& part : parts_) bytes += part.size();
  return bytes;
}

}  // namespace culvert
