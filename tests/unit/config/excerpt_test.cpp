#include "tests/unit/config/loading.h"

namespace culvert::config {
namespace {

std::string excerpt_of(const Spec& spec, const RouteSpec& route) {
  return excerpt(spec.listeners.at(0)->name, spec.listeners.at(0)->connection, route, spec.upstreams);
}

TEST(Excerpt, NeedsNeitherTheEnvironmentNorTheFolder) {
  Spec original;
  {
    const Variable end("CULVERT_TEST_END", "\xff${A}");
    original = load(R"(
x-slow: &slow {idle_timeout: 3s}
upstreams:
  café: {servers: [unix:u.sock], health: {interval: 1s}, tls: {verify: false}, connect_delay: 1s}
listeners:
  naïve:
    <<: *slow
    listen: :1
    routes:
      - sni: a.test
        pipeline:
          - decode: {delimiter: {end: "${CULVERT_TEST_END}"}}
          - mirror: {to: unix:copy.sock}
          - forward: {to: café, mode: multiplex, match: order, connections: 3}
        reply_pipeline: [decode: line]
)");
  }
  const RouteSpec& before = original.listeners[0]->routes.at(0);
  const std::string text = excerpt_of(original, before);
  const Spec copy = load_excerpt(text);
  const RouteSpec& route = copy.listeners.at(0)->fallback.value();
  EXPECT_EQ(copy.listeners[0]->name, "naïve");
  EXPECT_EQ(copy.listeners[0]->connection.idle_timeout, 3s);
  EXPECT_EQ(route.requests.decode, FramingSpec{DelimiterSpec{.end = "\xff${A}"}});
  EXPECT_EQ(route.replies.decode, before.replies.decode);
  EXPECT_EQ(route.outlets.at(0).multiplex.connections, 3);
  EXPECT_EQ(route.outlets.at(0).upstream, "café");
  ASSERT_EQ(copy.upstreams.size(), 2);
  EXPECT_EQ(copy.upstreams[0]->servers.at(0).address.to_string(), "unix:/conf/u.sock");
  EXPECT_EQ(copy.upstreams[0]->connect_delay, 1s);
  EXPECT_FALSE(copy.upstreams[0]->health);
  EXPECT_TRUE(copy.upstreams[0]->tls);
  EXPECT_EQ(copy.upstreams[1]->name, "unix:/conf/copy.sock");
  EXPECT_EQ(excerpt_of(copy, route), text);
}

TEST(Excerpt, PairsAnOldRouteWithAReloadedUpstream) {
  const RouteSpec old = route_in(with_steps("decode: line, forward: {to: u, mode: multiplex, match: order}"));
  const Spec reloaded = load(with_upstream("proxy_protocol: v1, balance: hash, key: {regex: a}"));
  EXPECT_EQ(load_excerpt(excerpt_of(reloaded, old)).listeners.at(0)->fallback->outlets.at(0).mode, Mode::multiplex);
}

TEST(Excerpt, CarriesARouteWithNoDecodeBesideOneThatHasIt) {
  const Spec spec =
      load(with_listener("frame_timeout: 1s, on_bad_frame: skip, pipeline: [echo], routes: [{prefix: a, pipeline: "
                         "[decode: line, echo]}]"));
  const ListenerSpec& listener = *spec.listeners.at(0);
  EXPECT_EQ(load_excerpt(excerpt_of(spec, *listener.fallback)).listeners.at(0)->fallback->outlets.at(0).mode,
            Mode::echo);
  EXPECT_EQ(load_excerpt(excerpt_of(spec, listener.routes.at(0))).listeners.at(0)->connection.frame_timeout, 1s);
}

TEST(Excerpt, CarriesAPlainProxy) {
  const Spec spec = plain_proxy(":1", {"127.0.0.1:2", "127.0.0.1:3"});
  EXPECT_EQ(load_excerpt(excerpt_of(spec, *spec.listeners[0]->fallback)).upstreams.at(0)->servers.size(), 2);
}

// Never change this text: releases that are in use write it.
TEST(Excerpt, ReadsWhatTheFirstReleaseWrote) {
  const Spec spec =
      load_excerpt(R"({"listeners":{"a":{"idle_timeout":"1s","pipeline":[{"decode":{"delimiter":{"end":"\u00ff"}}},)"
                   R"({"forward":{"mode":"spread","to":"u"}}]}},"upstreams":{"u":{"servers":["127.0.0.1:2"]}}})");
  EXPECT_EQ(spec.listeners.at(0)->fallback->requests.decode, FramingSpec{DelimiterSpec{.end = "\xff"}});
  EXPECT_EQ(spec.listeners.at(0)->fallback->outlets.at(0).mode, Mode::spread);
}

TEST(Excerpt, RefusesAnythingElse) {
  for (const std::string& text : {std::string(), std::string("[]"), std::string(R"({"listeners":7})"),
                                  std::string(R"({"listeners":{"a":{"pipeline":[7]}}})"),
                                  R"({"listeners":{},"a":)" + repeated("[", 100'000) + repeated("]", 100'000) + "}"}) {
    EXPECT_THROW(load_excerpt(text), Error);
  }
}

TEST(Excerpt, CarriesTheSettingsForDelivery) {
  const Spec spec =
      load(with_steps("decode: line, mirror: {to: u}, forward: {to: u, mode: spread, match: none, retry: true, "
                      "queue_timeout: 2s, connections: 3}",
                      "queue: {path: u.queue, max_size: 1MiB}"));
  const Spec copy = load_excerpt(excerpt_of(spec, *spec.listeners.at(0)->fallback));
  const std::vector<OutletSpec>& outlets = copy.listeners.at(0)->fallback->outlets;
  EXPECT_EQ(copy.upstreams.at(0)->queue, (QueueSpec{"/conf/u.queue", kMiB}));
  EXPECT_EQ(outlets.at(0).match, Match::none);
  EXPECT_EQ(outlets.at(0).retry, Retry::always);
  EXPECT_EQ(outlets.at(0).queue_timeout, 2s);
  EXPECT_EQ(outlets.at(0).multiplex.connections, 3);
  EXPECT_EQ(outlets.at(1).mode, Mode::multiplex);
}

TEST(Excerpt, AnOldRouteIsNotChangedByItsUpstreamsNewQueueOrHeader) {
  const auto revived = [](const std::string& options, const std::string& upstream) {
    const RouteSpec old = route_in(with_steps("decode: line, forward: {to: u, " + options + "}"));
    return load_excerpt(excerpt_of(load(with_upstream(upstream)), old)).listeners.at(0)->fallback->outlets.at(0);
  };
  EXPECT_EQ(revived("match: none", "queue: {path: q}").mode, Mode::connection);
  EXPECT_EQ(revived("mode: multiplex, match: order", "queue: {path: q}").match, Match::order);
  EXPECT_FALSE(revived("mode: spread, match: none", "proxy_protocol: v2").has_own_links);
}

TEST(Excerpt, MayBeAsUnsafeAsTheFirstReleaseAllowed) {
  for (const std::string route :
       {R"([{"decode":"mqtt"},{"forward":{"to":"a:1","mode":"spread"}}])",
        R"([{"decode":"line"},{"forward":{"to":"a:1","mode":"multiplex","match":{"id":{"offset":"1","bytes":"1"}}}}])",
        R"([{"decode":"kafka"},{"forward":{"to":"a:1","mode":"multiplex","match":"order"}}],)"
        R"("reply_pipeline":[{"decode":"kafka"},{"drop":"a"}])"}) {
    EXPECT_NO_THROW(load_excerpt(R"({"listeners":{"a":{"pipeline":)" + route + "}}}")) << route;
  }
}

}  // namespace
}  // namespace culvert::config
