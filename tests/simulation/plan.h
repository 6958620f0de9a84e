#pragma once

#include <vector>

#include "core/spec/spec.h"
#include "tests/simulation/framings.h"
#include "tests/simulation/tls_layer.h"

namespace culvert::sim {

inline constexpr size_t kMostServers = 3;
inline constexpr Duration kKeepalive = 3s;  // at most
inline constexpr size_t kMessageRate = 20;  // of Step::limit_messages, a second

enum class Mode : uint8_t { bytes, framed, echo, spread, multiplex };

enum class Faults : uint8_t {
  none,
  orderly,  // servers refuse connections, and close those that they have without a loss
  any,
};

struct Step {
  enum class Kind : uint8_t { drop, replace, mirror, limit_bytes, limit_messages };

  Kind kind;
  size_t outlet = 0;  // of a mirror; counted from 1, over both directions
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
  std::vector<bool> listed = std::vector<bool>(kMostServers, true);
};

// All that a seed decides before its run: a configuration, and which things may go wrong.
struct Plan {
  static Plan draw(Random& random);

  std::string config(const Revision& revision) const;

  // What the first `steps` steps make of a message, or nothing if they drop it.
  std::optional<std::string> apply(const PipelinePlan& pipeline, std::string message, size_t steps = SIZE_MAX) const;

  bool is_dedicated() const { return mode <= Mode::framed; }
  bool keeps_books() const { return mode >= Mode::spread; }
  bool is_one_way() const { return match == Match::none; }
  bool orders_replies() const { return mode != Mode::spread && match != Match::id; }
  bool takes_last_line() const { return mode != Mode::multiplex || is_one_way(); }  // that has no ending
  bool servers_fail() const { return server_faults != Faults::none; }
  const PipelinePlan& pipeline_of(size_t outlet) const;
  bool carries_any_byte() const;
  bool has_syslog() const;

  Mode mode = Mode::bytes;
  Match match = Match::any;
  PipelinePlan requests{};
  PipelinePlan replies{.is_reply = true};
  bool has_reply_pipeline = false;
  size_t mirrors = 0;

  size_t workers = 1;
  size_t servers = kMostServers;
  std::string balance{};
  std::optional<size_t> connections{};
  std::optional<size_t> max_in_flight{};
  bool has_request_gap = false;
  bool retries = false;
  bool has_queue_timeout = false;
  bool evicts = false;  // by `on_down: close` and `drain --close`
  bool has_queue = false;
  bool has_proxy_header = false;
  std::optional<size_t> memory_limit{};
  bool routed = false;
  bool checked = false;

  TlsVersion client_tls = TlsVersion::none;  // on a second listener, so that plain clients share links with these
  TlsVersion server_tls = TlsVersion::none;
  TlsVersion mirror_tls = TlsVersion::none;
  bool servers_omit_close_notify = false;
  bool servers_answer = true;

  size_t largest_message = 0;
  size_t queue_size = 0;

  Faults server_faults = Faults::none;
  bool clients_fail = false, mirrors_fail = false, peers_vanish = false, queue_fills = false;
  bool stalls = false, pauses = false;
  bool reloads = false, upgrades = false, drains = false, restarts = false, crashes = false;
};

std::string server_address(size_t server);
std::string mirror_address(size_t outlet);
std::string upstream_name(size_t outlet);

}  // namespace culvert::sim
