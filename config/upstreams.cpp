#include "config/upstreams.h"

#include <fmt/core.h>

#include "config/addresses.h"
#include "config/context.h"
#include "config/field_names.h"
#include "config/health.h"
#include "config/json.h"
#include "config/link.h"
#include "config/section.h"
#include "config/servers.h"
#include "config/tls.h"

namespace culvert::config {
namespace {

constexpr size_t kLongestName = 255;
constexpr size_t kSmallestQueue = 64 * kKiB;
constexpr size_t kLargestQueue = 16 * kMiB * kMiB;

Type<IpAddress> source_address() {
  return then(text(), [](const std::string& written, const Value& value) {
    const std::optional<Address> host = Address::parse_host(written);
    if (!host || host->kind != Address::Kind::ip) value.fail_expecting("an IP address of this machine, with no port");
    return host->ip;
  });
}

Type<QueueSpec> queue() {
  const auto path = then(file_path(), [](std::filesystem::path file, const Value& value) {
    if (!file.lexically_normal().has_filename()) value.fail_expecting("the path of a file");
    return file;
  });
  return section<QueueSpec>({
      {"path", &QueueSpec::path, path, "The file that holds it.", Need::required},
      {"max_size", &QueueSpec::max_size, size(kSmallestQueue, kLargestQueue),
       "Then senders are paused. Default: 1GiB."},
  });
}

void check_queue(const UpstreamSpec& upstream, Fields& fields) {
  if (upstream.proxy_protocol) {
    fields.refuse("queue", "cannot be used with proxy_protocol, whose header names a client that may have gone");
  }
  if (upstream.has_same_port) {
    fields.refuse("queue", "cannot be used with port: same, which takes the port from a client that may have gone");
  }
  const auto [owner, fresh] =
      fields.map().context().queues.emplace(upstream.queue->path.lexically_normal(), upstream.name);
  if (fresh) return;
  fields.refuse("queue",
                fmt::format("the upstream {} has the same path; each needs a file of its own", quote(owner->second)));
}

void check_balancing(const UpstreamSpec& upstream, Fields& fields) {
  if (!fields.sound("balance")) return;
  if (upstream.key && upstream.balance != Balance::hash) fields.refuse("key", "needs balance: hash");
  const bool waits = upstream.on_down == OnDown::wait;
  if (waits && upstream.balance != Balance::hash) fields.refuse("on_down", "wait needs balance: hash");
  if (upstream.slow_start > Duration::zero() && (waits || upstream.balance == Balance::failover)) {
    fields.refuse("slow_start", fmt::format("with {}, no other server can take a part of a server's traffic",
                                            waits ? "on_down: wait" : "balance: failover"));
  }
  // An excerpt leaves `health` out.
  const bool lacks_health = !upstream.health && fields.sound("health") && fields.map().context().origin == Origin::file;
  if (upstream.has_same_port && upstream.balance == Balance::failover && lacks_health) {
    fields.refuse("balance", "failover with port: same needs health, since a refusal on one port puts no server down");
  }
}

void finish_upstream(UpstreamSpec& upstream, Fields& fields) {
  const bool has_socket_path = std::ranges::any_of(
      upstream.servers, [](const ServerSpec& server) { return server.address.kind == Address::Kind::path; });
  check_health(upstream, fields);
  if (has_socket_path && upstream.tls && upstream.tls->verify && !upstream.tls->server_name) {
    fields.refuse("tls", "a Unix socket has no name to verify; add server_name, or verify: false");
  }
  check_servers(upstream, fields);
  check_balancing(upstream, fields);
  upstream.name = fields.map().name();
  if (upstream.queue) check_queue(upstream, fields);
  upstream.source = source_of(fields.map());
}

Type<UpstreamSpec> upstream() {
  using Draft = UpstreamSpec;
  const auto balance = one_of<Balance>({{"round_robin", Balance::round_robin},
                                        {"least", Balance::least},
                                        {"hash", Balance::hash},
                                        {"failover", Balance::failover}});
  const auto version =
      one_of<std::optional<ProxyVersion>>({{"v1", ProxyVersion::v1}, {"v2", ProxyVersion::v2}, {"off", std::nullopt}});
  const auto on_down = one_of<OnDown>({{"keep", OnDown::keep}, {"close", OnDown::close}, {"wait", OnDown::wait}});
  return section<Draft>(
      {
          {"servers", &Draft::servers, servers(), "Addresses, or maps such as {address, name, weight}.",
           Need::required},
          {"port", &Draft::has_same_port, one_of<bool>({{"same", true}}),
           "The servers are hosts, and are dialled on the port that the client reached."},
          {"balance", &Draft::balance, balance, "How a server is picked. Default: round_robin."},
          {"key", &Draft::key, or_word("source", message_key()),
           "What hash uses: source, for the client's IP; a field's name; or its definition."},
          {"connect_timeout", &Draft::connect_timeout, timeout(), "Then the next server is tried. Default: 5s."},
          {"health", &Draft::health, switchable(health()), "Active checks. Default: off."},
          {"on_down", &Draft::on_down, on_down,
           "close ends the connections of a server that goes down; with wait, its keys wait for it. Default: keep."},
          {"slow_start", &Draft::slow_start, delay(), "A returning server's share grows over this time. Default: off."},
          {"source", &Draft::source_ip, source_address(), "The IP address to dial from. Default: the system's choice."},
          {"connect_delay", &Draft::connect_delay, delay(), "A pause before the first write. Default: 0s."},
          {"tls", &Draft::tls, upstream_tls(), "Encrypts towards the servers. true uses the system's roots."},
          {"proxy_protocol", &Draft::proxy_protocol, version, "Sends a PROXY header of this version. Default: off."},
          {"queue", &Draft::queue, queue(), "Keeps one-way messages on disk while no server can take them."},
          {"link", &Draft::link, link(), "Sign-on, heartbeats and limits for the connections that clients share."},
      },
      finish_upstream);
}

Target implicit_target(const Address& address, Context& context) {
  const std::string name = address.to_string();
  std::shared_ptr<const UpstreamSpec>& known = context.upstreams[name];
  if (!known) {
    known = std::make_shared<UpstreamSpec>(UpstreamSpec{
        .name = name, .servers = {{address}}, .source = fmt::format(R"({{"servers":[{}]}})", json_string(name))});
  }
  return {name, known};
}

[[noreturn]] void refuse_target(const Value& value) {
  const Context& context = value.context();
  if (context.upstreams_unreadable) throw Reported{};
  std::vector<std::string_view> names;
  if (!context.faults.plenty()) {
    for (const auto& [name, spec] : context.upstreams) {
      if (!is_implicit(name)) names.push_back(name);
    }
  }
  const std::string_view meant = nearest(value.text(), names);
  value.fail(fmt::format(
      "no upstream is named {}; {}", quote(value.text()),
      meant.empty() ? "define it under upstreams, or write HOST:PORT" : fmt::format("did you mean {}?", quote(meant))));
}

}  // namespace

void check_name(const Value& member) {
  const std::string_view name = member.name();
  const bool has_control = std::ranges::any_of(name, [](unsigned char byte) { return std::iscntrl(byte) != 0; });
  if (name.empty() || name.size() > kLongestName || has_control) {
    member.fail(fmt::format("a name has 1 to {} bytes, and no control characters", kLongestName));
  }
}

Type<std::monostate> upstreams() {
  const auto one = upstream();
  return {schema::map_of(one.schema), [read = one.read](const Value& value) {
            Context& context = value.context();
            context.upstreams_unreadable = !value.is(Node::Kind::map);
            read_each(value.members("a map from each upstream's name to its settings"), [&](const Value& member) {
              std::shared_ptr<const UpstreamSpec>& slot = context.upstreams[std::string(member.name())];
              check_name(member);
              if (is_implicit(member.name())) member.fail("an upstream's name cannot hold a colon, as an address does");
              slot = std::make_shared<UpstreamSpec>(read(member));
            });
            return std::monostate{};
          }};
}

Type<Target> target() {
  return then(text(), [address = server_address().read](const std::string& name, const Value& value) {
    Context& context = value.context();
    if (const auto found = context.upstreams.find(name); found != context.upstreams.end()) {
      return Target{name, found->second};
    }
    const bool bare_port = name.find_first_not_of("0123456789") == std::string::npos;
    if (!is_implicit(name) && !bare_port) refuse_target(value);
    return implicit_target(address(value), context);
  });
}

}  // namespace culvert::config
