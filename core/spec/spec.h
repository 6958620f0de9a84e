#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/cidr.h"
#include "core/base/direction.h"
#include "core/base/folder_listing.h"
#include "core/base/log.h"
#include "core/base/time.h"
#include "core/net/address.h"
#include "core/net/address_range.h"
#include "core/spec/dns_spec.h"
#include "core/spec/health_spec.h"
#include "core/spec/link_spec.h"
#include "core/spec/pipeline_spec.h"
#include "core/spec/tls_spec.h"

// A configuration that has been loaded and checked, as plain data. Immutable from then on. Paths are absolute.
//
// Each `source` is that part of the file as JSON, with variables and merges resolved. An upgrade sends it along, so
// that a connection can go on with a pipeline that is no longer in the file, until it can follow the new one.
namespace culvert {

struct ServerSpec {
  Address address;
  uint32_t weight = 1;
  bool backup = false;
  std::optional<uint16_t> health_port{};
  std::string name{};  // may be empty
  std::optional<uint32_t> max_connections{};
};

enum class ProxyVersion : uint8_t { v1, v2 };

enum class Balance : uint8_t { round_robin, least, hash, failover };

// What happens to the traffic of a server that goes down.
enum class OnDown : uint8_t { keep, close, wait };

struct QueueSpec {
  std::filesystem::path path{};
  uint64_t max_size = uint64_t{1} << 30;

  bool operator==(const QueueSpec&) const = default;
};

struct UpstreamSpec {
  std::string name{};  // `to: ADDRESS` makes an upstream that is named by Address::to_string()
  std::vector<ServerSpec> servers{};
  Balance balance = Balance::round_robin;
  std::optional<MessageKeySpec> key{};  // the client's IP without it
  Duration connect_timeout = 5s;
  std::optional<HealthSpec> health{};
  OnDown on_down = OnDown::keep;
  Duration slow_start{};
  bool has_same_port = false;  // its servers have no ports, and are dialled on the one that the client reached
  std::optional<IpAddress> source_ip{};
  Duration connect_delay{};
  std::optional<TlsClientSpec> tls{};
  std::optional<ProxyVersion> proxy_protocol{};
  std::optional<QueueSpec> queue{};
  std::optional<LinkSpec> link{};
  std::string source{};

  bool has_sign_on() const { return link && !link->open.empty(); }
  // Each connection to a server is made for one client, and so cannot be shared.
  bool dials_for_client() const { return proxy_protocol || has_same_port; }
  bool makes_clients_wait() const {
    const auto is_limited = [](const ServerSpec& server) { return server.max_connections.has_value(); };
    return on_down == OnDown::wait || std::ranges::any_of(servers, is_limited);
  }
};

// Where the id lies in a frame. With no bytes, replies come in the order of their requests.
struct IdLayout {
  size_t bytes = 0;
  size_t request_offset = 0;
  size_t reply_offset = 0;

  bool operator==(const IdLayout&) const = default;
};

// How a reply finds its request.
enum class Match : uint8_t {
  any,   // it need not: replies go to the client as they come
  none,  // messages are one-way, and what servers send is discarded
  order,
  id,
  field,
};

// `match: {field: ...}`. A list is one key of several fields.
struct FieldMatchSpec {
  std::vector<std::string> fields{};
  std::vector<std::string> reply_fields{};  // as many
  bool rewrite = true;

  bool operator==(const FieldMatchSpec&) const = default;
};

// Which messages are sent once more, when their connection ends and they would be lost.
enum class Retry : uint8_t { never, idempotent, always };

// Of links that clients share.
struct MultiplexSpec {
  IdLayout id{};                          // of 1 to 8 bytes
  std::optional<uint32_t> connections{};  // one for each worker without it
  uint32_t max_in_flight = 1024;
  Duration request_gap{};
  Duration reply_timeout = 30s;
  FieldMatchSpec by_field{};

  bool operator==(const MultiplexSpec&) const = default;
};

enum class Mode : uint8_t { connection, spread, multiplex, echo };

// One way by which messages leave a route.
struct OutletSpec {
  enum class Role : uint8_t {
    forward,  // its replies go to the client
    copy,     // its replies are discarded
    mirror,   // its replies are discarded, and it drops what it cannot send rather than hold the client up
  };

  Mode mode = Mode::connection;
  Match match = Match::any;
  Retry retry = Retry::never;
  Role role = Role::forward;
  Direction source = Direction::request;  // the pipeline that feeds it
  bool has_own_links = false;             // one-way `spread` shares its links, unless each is dialled for its client
  bool is_keyed = false;                  // in `connection` mode, its first message picks the server
  bool replies_as_encoded = false;        // its replies are in the framing of `encode` too, and are translated
  bool has_sessions = false;              // it multiplexes a protocol that has them
  bool is_gateway = false;                // it forwards a protocol that has GatewayTraits, multiplexed
  bool answers_in_turn = false;           // such a one's client has no ids, whatever its servers have
  bool keeps_ids = false;                 // such a one's servers have no ids, so it translates their replies by itself
  std::string upstream{};                 // unless it echoes
  MultiplexSpec multiplex{};
  Duration queue_timeout = kOff;
  std::optional<FramingSpec> encode{};  // in place of its pipeline's
  ConditionSpec no_reply{};             // of requests
  ConditionSpec last_reply{};           // of replies

  bool is_one_way() const { return match == Match::none; }
  bool answers() const { return role == Role::forward && !is_one_way(); }
  bool keeps_order() const { return match == Match::order || answers_in_turn; }
  bool shares_links() const {
    return mode == Mode::multiplex || (mode == Mode::spread && is_one_way() && !has_own_links);
  }

  bool operator==(const OutletSpec&) const = default;
};

// What happens to a connection once it is routed.
struct RouteSpec {
  std::vector<OutletSpec> outlets{};  // the first takes the requests that pass every stage
  PipelineSpec requests{};
  PipelineSpec replies{};         // the reply_pipeline, or the mirror image of `requests`
  bool replies_in_order = false;  // the client pairs replies with its requests by their order
  std::string source{};
  std::vector<ScriptRef> scripts{};  // that `source` names

  const PipelineSpec& pipeline(Direction direction) const {
    return direction == Direction::request ? requests : replies;
  }

  // The framings in which an outlet's servers get messages, and reply.
  const std::optional<FramingSpec>& requests_of(const OutletSpec& outlet) const {
    return outlet.encode ? outlet.encode : pipeline(outlet.source).output();
  }
  const std::optional<FramingSpec>& replies_of(const OutletSpec& outlet) const {
    if (outlet.replies_as_encoded) return outlet.encode;
    return outlet.role != OutletSpec::Role::forward && !replies.decode ? requests_of(outlet) : replies.decode;
  }

  // The user's own fields, as an outlet's matching and its upstream's `link` know them.
  std::vector<FieldSpec> fields_of(const OutletSpec& outlet) const {
    std::vector<FieldSpec> all = pipeline(outlet.source).fields;
    for (const FieldSpec& field : requests.fields) {
      if (std::ranges::count(all, field.name, &FieldSpec::name) == 0) all.push_back(field);
    }
    return all;
  }
};

// A listener's settings for each of its connections.
struct ConnectionSpec {
  Duration idle_timeout = kOff;
  ByDirection<Duration> read_timeouts{{kOff, kOff}};  // `idle_timeout` for each side; the client's is for requests
  Duration frame_timeout = kOff;
  Duration handshake_timeout = 10s;
  Duration keepalive = 60s;
  bool skip_bad_frames = false;
  std::string starttls{};  // the protocol in which clients ask for TLS, if any
  std::string source{};
};

// Every condition that is not empty must hold, each by any one of its values.
struct RouteConditions {
  std::vector<std::string> sni{};  // lower case; *.db.test is any name that ends in .db.test
  std::vector<std::string> alpn{};
  std::vector<Cidr> source{};
  std::vector<std::string> prefix{};
  ConditionSpec when{};  // of the first message, as the route's own pipeline reads it
};

struct ListenerSpec {
  std::string name{};
  std::vector<AddressRange> listen{};
  ConnectionSpec connection{};
  std::optional<size_t> max_connections{};  // only the descriptor limit without it
  std::optional<size_t> max_connections_per_client{};
  std::optional<CidrSet> allow{};
  CidrSet deny{};
  std::optional<CidrSet> trusted_proxies{};  // set when a PROXY header is required
  std::optional<TlsServerSpec> tls{};
  std::vector<RouteConditions> conditions{};  // one for each of `routes`
  std::vector<RouteSpec> routes{};
  std::optional<RouteSpec> fallback{};  // `pipeline`
};

enum class Pinning : uint8_t { automatic, always, never };

struct LogSpec {
  enum class Format : uint8_t { text, json };

  log::Level level = log::Level::info;
  Format format = Format::text;
  bool access = true;
};

struct AdminSpec {
  std::optional<std::filesystem::path> socket{};
  std::optional<Address> metrics{};

  bool operator==(const AdminSpec&) const = default;
};

struct Spec {
  std::optional<size_t> workers{};
  Pinning pin_workers = Pinning::automatic;
  std::optional<size_t> memory_limit{};
  Duration shutdown_delay{};
  Duration shutdown_timeout = 8s;
  LogSpec log{};
  AdminSpec admin{};
  DnsSpec dns{};
  std::vector<std::shared_ptr<const UpstreamSpec>> upstreams{};
  std::vector<std::shared_ptr<const ListenerSpec>> listeners{};
  std::vector<ScriptRef> scripts{};
  std::vector<std::filesystem::path> files{};  // all that was read, for --watch, with symlinks not resolved
  std::vector<FolderListing> listings{};       // what the patterns of `include` matched
  std::vector<std::string> warnings{};
};

}  // namespace culvert
