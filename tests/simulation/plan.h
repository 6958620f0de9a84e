#pragma once

#include <vector>

#include "tests/simulation/framings.h"
#include "tests/simulation/tls_layer.h"

namespace culvert::sim {

inline constexpr size_t kServers = 3;
inline constexpr size_t kMessageRate = 20;  // of Step::limit_messages, a second

enum class Mode : uint8_t { bytes, framed, echo, spread, one_way, ordered, by_id };

struct Step {
  enum class Kind : uint8_t { drop, replace, mirror, limit_bytes, limit_messages };

  Kind kind;
  size_t mirror = 0;  // counted over both directions
};

// The requests' pipeline or the replies'.
struct PipelinePlan {
  bool has(Step::Kind kind) const;

  bool is_reply = false;
  Framing in{};   // as the sender writes
  Framing out{};  // as the receiver reads
  bool decodes = false;
  bool encodes = false;
  std::vector<Step> steps{};
};

// What reloads change.
struct Revision {
  size_t number = 0;
  std::vector<bool> listed = std::vector<bool>(kServers, true);
};

// All that a seed decides before its run: a configuration, and which things may go wrong.
struct Plan {
  static Plan draw(Random& random);

  std::string config(const Revision& revision) const;

  // What the first `steps` steps make of a message, or nothing if they drop it.
  std::optional<std::string> apply(const PipelinePlan& pipeline, std::string message, size_t revision,
                                   size_t steps = SIZE_MAX) const;

  bool is_dedicated() const { return mode <= Mode::framed; }
  bool is_multiplexed() const { return mode >= Mode::one_way; }
  bool orders_replies() const { return mode != Mode::spread && mode != Mode::by_id; }
  bool carries_any_byte() const;

  Mode mode = Mode::bytes;
  PipelinePlan requests{};
  PipelinePlan replies{.is_reply = true};
  bool has_reply_pipeline = false;
  size_t mirrors = 0;

  size_t workers = 1;
  std::string balance{};
  std::optional<size_t> connections{};
  std::string multiplex_options{};
  std::optional<size_t> memory_limit{};
  bool routed = false;
  bool checked = false;

  TlsVersion client_tls = TlsVersion::none;  // on a second listener, so that plain clients share links with these
  TlsVersion server_tls = TlsVersion::none;
  TlsVersion mirror_tls = TlsVersion::none;
  bool servers_omit_close_notify = false;

  size_t largest_message = 0;
  size_t queue_size = 0;

  bool clients_fail = false, servers_fail = false, mirrors_fail = false;
  bool stalls = false, reloads = false, upgrades = false, drains = false;
};

std::string server_address(size_t server);
std::string mirror_address(size_t mirror);

}  // namespace culvert::sim
