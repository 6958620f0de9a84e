#pragma once

#include "core/protocol/redis/request.h"
#include "core/protocol/session.h"

namespace culvert::redis {

// A command whose keys are on several shards, as one command for each of those.
class Split {
 public:
  // `shards` has the shard of each key. Fills `parts`.
  Split(const Command& command, std::span<const Argument> keys, std::span<const Shards::Id> shards,
        std::vector<Dispatch::Part>& parts);

  // If a part failed, the whole gets its error.
  void join(std::span<const std::string> replies, std::string& out) const;

  size_t held() const { return part_of_key_.size() * sizeof(uint32_t); }

 private:
  std::vector<uint32_t> part_of_key_;  // empty if the replies are added up
};

}  // namespace culvert::redis
