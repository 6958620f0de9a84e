#pragma once

#include <memory>
#include <optional>

#include "core/net/descriptor_budget.h"
#include "core/outlet/gateway_rules.h"
#include "core/outlet/match_rules.h"
#include "core/pipeline/condition.h"
#include "core/pipeline/pipeline.h"
#include "core/protocol/frame_codec.h"
#include "core/spec/spec.h"
#include "core/stats/listener_stats.h"
#include "core/stats/reply_timer.h"
#include "core/upstream/upstream.h"

namespace culvert {

struct Route;

// What other code may know of an outlet in place of its mode.
struct OutletTraits {
  uint8_t descriptors = 0;      // that each client is expected to take
  bool answers = false;         // its replies go to the client
  bool uses_keys = false;       // of messages, to pick their servers
  bool merges = false;          // its frames go among those of other clients or servers
  bool shares_links = false;    // with other clients
  bool is_abandoned = false;    // when the client fails, since its requests were only for their replies
  bool ends_early = false;      // in a shutdown, its client is read only for a while, so that it can deliver all
  bool answers_errors = false;  // a request that fails gets the protocol's error, and its client stays
  size_t shortest_frame = 0;    // that has room for an id
};

// An OutletSpec, ready to run. It is immutable, and a part of its route.
struct OutletConfig {
  uint32_t index = 0;  // among the route's
  OutletSpec spec{};
  OutletTraits traits{};
  std::shared_ptr<Upstream> upstream{};  // null for echo
  Duration keepalive{};
  bool has_messages = false;             // otherwise it gets runs of bytes
  const Protocol* protocol = nullptr;    // of what it sends, if that has one
  size_t filler = 0;                     // as Pipeline::filler()
  std::optional<Pipeline> cutter{};      // finds the whole replies of one server; none if the client's flow reads them
  std::optional<Pipeline> translator{};  // puts those into the framing that the reply pipeline decodes
  bool is_ordered = false;               // its replies take their turn, where the client has other sources
  Condition last_reply{};
  std::optional<FrameCodec> reply_codec{};  // for `last_reply`
  WireProtocol wire{};
  std::shared_ptr<const MatchRules> matching{};  // if its shared links must look inside messages
  std::shared_ptr<const GatewayRules> gateway{};
  std::optional<FrameCodec> client_codec{};                          // for the replies of an outlet that keeps ids
  ReplyTimer::Replies timed_replies = ReplyTimer::Replies::untimed;  // shared links time each request by themselves
  bool skips_bad_frames = false;
  bool migrates_with_link = false;  // it is the only one of its route that shares links

  // The route keeps these alive, and whatever outlives a client keeps the route.
  std::weak_ptr<const Route> route{};
  ListenerStats* stats = nullptr;
  DescriptorBudget* budget = nullptr;

  // Its client stays with the server that it has, whatever a reload says.
  bool keeps_server() const { return spec.mode == Mode::connection && spec.role == OutletSpec::Role::forward; }

  // What all of its frames have in common. `key` is the client's.
  FrameTag tag(uint64_t key, const UpstreamView& view) const {
    FrameTag common = view.spec->balance == Balance::hash ? FrameTag::of_key(key) : FrameTag();
    common.may_retry = spec.retry == Retry::always;
    return common;
  }

  bool has_shards(const UpstreamView& view) const {
    const auto* key = wire.sessions && view.spec->key ? std::get_if<std::string>(&*view.spec->key) : nullptr;
    return key && *key == wire.sessions->shard_key;
  }

  FlowCounters& counters(size_t worker, Direction direction) const {
    return stats->of(worker).counters.flow(direction);
  }
};

}  // namespace culvert
