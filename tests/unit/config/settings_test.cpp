#include "tests/support/files.h"
#include "tests/unit/config/loading.h"

namespace culvert::config {
namespace {

std::string listening_on(const std::string& first, const std::string& second = "unix:other") {
  return "listeners:\n  a:\n    listen: " + first + "\n    pipeline: [echo]\n  b:\n    listen: " + second +
         "\n    pipeline: [echo]\n";
}

std::string with_setting(const std::string& settings) { return with_listener("pipeline: [echo], " + settings); }

TEST(Settings, WrittenDefaultsEqualOmittedOnes) {
  const std::string written = R"(
workers: auto
pin_workers: auto
memory_limit: auto
shutdown_delay: 0s
shutdown_timeout: 8s
log: {level: info, format: text, access: true}
admin: {metrics: off}
)" + with_listener("pipeline: [echo], idle_timeout: off, frame_timeout: off, handshake_timeout: 10s, keepalive: 60s, "
                   "on_bad_frame: close, max_connections: auto, max_connections_per_client: false",
                   "balance: round_robin, key: source, connect_timeout: 5s, health: off, on_down: keep, "
                   "connect_delay: 0s, tls: false, proxy_protocol: off");
  const auto summary = [](const Spec& spec) {
    const ListenerSpec& listener = *spec.listeners.at(0);
    const ConnectionSpec& connection = listener.connection;
    const UpstreamSpec& upstream = *spec.upstreams.at(0);
    return std::tuple(
        spec.workers, spec.pin_workers, spec.memory_limit, spec.shutdown_delay, spec.shutdown_timeout, spec.log.level,
        spec.log.format, spec.log.access, spec.admin, spec.warnings, connection.idle_timeout, connection.frame_timeout,
        connection.handshake_timeout, connection.keepalive, connection.skip_bad_frames, listener.max_connections,
        listener.max_connections_per_client, upstream.balance, upstream.key, upstream.connect_timeout, upstream.health,
        upstream.on_down != OnDown::keep, upstream.connect_delay, upstream.tls, upstream.proxy_protocol);
  };
  EXPECT_TRUE(summary(load(written)) == summary(load(with_steps("echo"))));
}

TEST(Settings, TopLevel) {
  const Spec spec = load(kMinimal + R"(
workers: 010
pin_workers: False
memory_limit: 1.5GiB
shutdown_delay: 250ms
shutdown_timeout: 2m
log: {level: WARN, format: Json, access: no}
admin: {socket: ./run/admin.sock, metrics: 127.0.0.1:9901}
dns: {servers: [127.0.0.1:5353, "::1"]}
)");
  EXPECT_EQ(spec.workers, 10);
  EXPECT_EQ(spec.pin_workers, Pinning::never);
  EXPECT_EQ(spec.memory_limit, 1536 * kMiB);
  EXPECT_EQ(spec.shutdown_delay, 250ms);
  EXPECT_EQ(spec.shutdown_timeout, 120s);
  EXPECT_EQ(spec.log.level, log::Level::warn);
  EXPECT_EQ(spec.log.format, LogSpec::Format::json);
  EXPECT_FALSE(spec.log.access);
  EXPECT_EQ(spec.admin.socket, "/conf/run/admin.sock");
  EXPECT_EQ(spec.admin.metrics->to_string(), "127.0.0.1:9901");
  EXPECT_EQ(spec.dns.servers.at(0).to_string(), "127.0.0.1:5353");
  EXPECT_EQ(spec.dns.servers.at(1).to_string(), "[::1]:53");
  EXPECT_THAT(spec.files, ElementsAre(kFile));
}

TEST(Settings, Upstream) {
  const Spec spec = load(kMinimal + R"(
upstreams:
  u:
    servers: [unix:u.sock, {address: DB.test:2, weight: 2}, {address: 127.0.0.1:3, backup: true}]
    balance: HASH
    key: {offset: 6, bytes: 1}
    connect_timeout: 1.5s
    health: {interval: 1h, timeout: 3s, rise: 4, fall: 5, send: "PING\r\n", expect: {hex: "ff 0d0A"}}
    on_down: close
    connect_delay: 20ms
    proxy_protocol: v1
)");
  const UpstreamSpec& upstream = *spec.upstreams.at(0);
  EXPECT_EQ(upstream.name, "u");
  EXPECT_EQ(upstream.servers.at(0).address.to_string(), "unix:/conf/u.sock");
  EXPECT_EQ(upstream.servers.at(1).address.to_string(), "db.test:2");
  EXPECT_EQ(upstream.servers.at(1).weight, 2);
  EXPECT_TRUE(upstream.servers.at(2).backup);
  EXPECT_EQ(upstream.balance, Balance::hash);
  EXPECT_EQ(upstream.key, MessageKeySpec(SliceSpec{.offset = 6, .bytes = 1, .may_be_short = true}));
  EXPECT_EQ(upstream.connect_timeout, 1500ms);
  EXPECT_EQ(upstream.health, (HealthSpec{1h, 3s, 4, 5, "PING\r\n", "\xff\r\n"}));
  EXPECT_EQ(upstream.on_down, OnDown::close);
  EXPECT_EQ(upstream.connect_delay, 20ms);
  EXPECT_EQ(upstream.proxy_protocol, ProxyVersion::v1);
}

TEST(Settings, UpstreamFaults) {
  const auto serving = [](const std::string& rest) { return kMinimal + "upstreams: {u: {servers: " + rest + "}}"; };
  EXPECT_THAT(errors(serving("[]")), says("empty"));
  EXPECT_THAT(errors(serving("[':1']")), says("needs a host"));
  EXPECT_THAT(errors(serving("[a:1, A:01]")), says("listed twice"));
  EXPECT_THAT(errors(serving("[unix:a], health: {port: 1}")), says("Unix socket"));
  EXPECT_THAT(errors(with_upstream("key: {regex: a}")), says("needs balance: hash"));
  EXPECT_THAT(errors(with_upstream("balance: hash, key: {regex: '('}")), says("regex"));
  EXPECT_THAT(errors(with_upstream("balance: hash, key: {regex: a, bytes: 1}")), says("either"));
  EXPECT_THAT(errors(with_upstream("balance: hash, key: {offset: 1}")), says("bytes"));
  EXPECT_THAT(errors(with_upstream("balance: leastconn")), says("round_robin, least, hash or failover"));
}

TEST(Settings, Listener) {
  const Spec spec = load(with_listener(R"(max_connections: 5, max_connections_per_client: 2,
    allow: [127.0.0.0/8], deny: 127.0.0.9, proxy_protocol: {trusted: [127.0.0.0/30]},
    routes: [{sni: "*.DB.test.", alpn: [h2], pipeline: [echo]}, {prefix: {hex: "00"}, source: "::1", pipeline: [forward: {to: u}]}])"));
  const ListenerSpec& listener = *spec.listeners.at(0);
  const auto ip = [](const char* text) { return IpAddress::parse(text).value(); };
  EXPECT_EQ(listener.name, "a");
  EXPECT_EQ(listener.max_connections, 5);
  EXPECT_EQ(listener.max_connections_per_client, 2);
  EXPECT_TRUE(listener.allow->contains(ip("127.1.2.3")));
  EXPECT_TRUE(listener.deny.contains(ip("127.0.0.9")));
  EXPECT_FALSE(listener.trusted_proxies->contains(ip("127.0.0.4")));
  EXPECT_THAT(listener.conditions.at(0).sni, ElementsAre("*.db.test"));
  EXPECT_THAT(listener.conditions.at(0).alpn, ElementsAre("h2"));
  EXPECT_THAT(listener.conditions.at(1).prefix, ElementsAre(std::string(1, '\0')));
  EXPECT_EQ(listener.conditions.at(1).source.size(), 1);
  EXPECT_EQ(listener.routes.at(0).outlets.at(0).mode, Mode::echo);
  EXPECT_EQ(listener.routes.at(1).outlets.at(0).upstream, "u");
  EXPECT_FALSE(listener.fallback);
}

TEST(Settings, ListenerFaults) {
  EXPECT_THAT(errors(with_listener("")), says(R"(needs "pipeline" or "routes")"));
  EXPECT_THAT(errors(with_setting("allow: [10.0.0.0/33]")), says("10.0.0.0/33"));
  EXPECT_THAT(errors(with_setting("proxy_protocol: true")), says(R"("trusted" is missing)"));
  EXPECT_THAT(errors(with_setting("proxy_protocol: v2")), says("{trusted: ...}"));
  EXPECT_THAT(errors(with_setting("routes: [{sni: 'a.*', pipeline: [echo]}]")), says("host name"));
  EXPECT_THAT(errors(with_setting("routes: [{pipeline: [echo]}, {sni: a, pipeline: [echo]}]")), says("never be used"));
  EXPECT_THAT(errors("listeners: {listen: ':1'}"), says("needs a name"));
}

TEST(Values, Addresses) {
  for (const auto& [written, meant] : {std::pair{"127.0.0.1:0100", "127.0.0.1:100"},
                                       {":9000", ":9000"},
                                       {"'[::1]:9000'", "[::1]:9000"},
                                       {"localhost:1", "127.0.0.1:1"},
                                       {"unix:a.sock", "unix:/conf/a.sock"}}) {
    EXPECT_EQ(to_string(load(listening_on(written)).listeners[0]->listen), meant);
  }
  for (const std::string port : {"70000", "-1", "10x", "0", "0x10", ""}) {
    EXPECT_THAT(errors(listening_on("'127.0.0.1:" + port + "'")), says("3:13", "from 1 to 65535"));
  }
  EXPECT_THAT(errors(listening_on("127.0.0.1:")), says("3", "port"));
  EXPECT_THAT(errors(listening_on("")), says("3:5", "the value is missing"));
  EXPECT_THAT(errors(listening_on("9000")), ElementsAre(AllOf(HasSubstr("127.0.0.1:9000"), HasSubstr(" :9000"))));
  EXPECT_THAT(errors(listening_on("db.test:1")), says("write an IP address"));
  EXPECT_THAT(errors(listening_on("unix:" + std::string(105, 'a'))), says("at most 107 bytes"));
}

TEST(Values, ListenAddressesThatCollide) {
  for (const auto& [first, second] : {std::pair{"127.0.0.1:1", "127.0.0.1:01"},
                                      {":1", "'[::1]:1'"},
                                      {"127.0.0.1:1", ":1"},
                                      {"0.0.0.0:1", "127.0.0.1:1"},
                                      {"unix:a", "unix:/conf/./a"}}) {
    EXPECT_THAT(errors(listening_on(first, second)), says("6:13", "collides with the address on line 3"));
  }
  EXPECT_THAT(errors(listening_on("127.0.0.1:1", "127.0.0.2:1")), IsEmpty());
  EXPECT_THAT(errors(listening_on("0.0.0.0:1", "'[::]:1'")), IsEmpty());
  EXPECT_THAT(errors(kMinimal + "admin: {metrics: 127.0.0.1:1}"), says("collides"));
}

TEST(Values, Durations) {
  EXPECT_THAT(errors(with_setting("idle_timeout: 5")), says("needs a unit"));
  EXPECT_THAT(errors(with_setting("idle_timeout: 0s")), says("more than zero, or off"));
  EXPECT_THAT(errors(with_setting("keepalive: 10ms")), says("1s to 9h"));
  for (const std::string bad : {"-1s", "1.2.3s", "s", "1e3s", "1m30s", "nan", "5 weeks"}) {
    EXPECT_THAT(errors(with_setting("idle_timeout: " + bad)), says("a duration such as")) << bad;
  }
}

TEST(Values, Sizes) {
  for (const auto& [written, meant] :
       {std::pair{"065536", 65536}, {"64KiB", 65536}, {"1MB", 1000000}, {"1 mib", kMiB}}) {
    EXPECT_EQ(load(kMinimal + "memory_limit: " + written).memory_limit, meant);
  }
  EXPECT_THAT(errors(kMinimal + "memory_limit: 64M"), says("64MiB for units of 1024, or 64MB"));
  for (const std::string bad : {"100.000", "1,000,000", "-1MB", "0x100000"}) {
    EXPECT_THAT(errors(kMinimal + "memory_limit: " + bad), says("a size such as")) << bad;
  }
}

TEST(Values, Bytes) {
  const auto sending = [](const std::string& bytes) { return with_upstream("health: {send: " + bytes + "}"); };
  EXPECT_THAT(errors(sending("{hex: '1c 0'}")), says("pairs of hex digits"));
  EXPECT_THAT(errors(sending("''")), says("empty"));
  EXPECT_THAT(errors(sending(R"("\xff")")), says("{hex: ff}"));
  EXPECT_THAT(errors(sending("caf\xe9")), says("not UTF-8"));
  EXPECT_THAT(load(sending(R"('PING\r\n')")).warnings, says("double quotes"));
}

TEST(Files, UnreadableFileSaysWhichAndWhy) {
  const test::TempDir dir;
  EXPECT_THAT([&] { load_file(dir / "none.yaml"); },
              testing::ThrowsMessage<Error>(HasSubstr("none.yaml: cannot read it: No such file")));
  EXPECT_THAT([&] { load_file(dir.path()); }, testing::ThrowsMessage<Error>(HasSubstr("Is a directory")));
}

TEST(Files, AdminSocketIsFoundBesideBadValues) {
  const test::TempDir dir;
  const std::string admin = "admin:\n  socket: ${CULVERT_TEST_UNSET:-a.sock}\n";
  EXPECT_EQ(admin_socket_of(dir.write("c.yaml", admin + "listeners: ${CULVERT_TEST_UNSET}\n")), dir / "a.sock");
  EXPECT_EQ(admin_socket_of(dir.write("c.yaml", admin + "listeners: [\n")), std::nullopt);
  EXPECT_EQ(admin_socket_of(dir.write("c.yaml", kMinimal)), std::nullopt);
  EXPECT_EQ(admin_socket_of(dir / "none.yaml"), std::nullopt);
}

TEST(PlainProxy, ForwardsToEveryServer) {
  const Spec spec = plain_proxy(":9000", {"127.0.0.1:1", "db.test:2"});
  EXPECT_EQ(to_string(spec.listeners.at(0)->listen), ":9000");
  EXPECT_EQ(spec.listeners.at(0)->fallback->outlets.at(0).upstream, spec.upstreams.at(0)->name);
  EXPECT_EQ(spec.upstreams.at(0)->servers.at(1).address.to_string(), "db.test:2");
  EXPECT_THAT([] { plain_proxy("9000", {"a:1"}); }, testing::ThrowsMessage<Error>(StartsWith("--listen: ")));
  EXPECT_THAT([] { plain_proxy(":9000", {"a"}); }, testing::ThrowsMessage<Error>(StartsWith("--to: ")));
}

}  // namespace
}  // namespace culvert::config
