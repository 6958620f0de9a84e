#include "core/connection/route_table.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "tests/unit/framing/hello_bytes.h"

namespace culvert {
namespace {

using Routes = std::vector<RouteConditions>;

Endpoint from(Bytes ip) { return {IpAddress::parse(ip).value(), 1}; }

std::string hello_for(const std::string& name, const std::vector<std::string>& protocols = {}) {
  using namespace hello_bytes;
  return records(message((name.empty() ? "" : sni(name)) + (protocols.empty() ? "" : alpn(protocols))));
}

std::string verdict(const RouteTable& table, const RouteQuery& query) {
  const RouteChoice choice = table.choose(query);
  if (choice.kind == RouteChoice::Kind::route) return std::to_string(choice.index);
  if (choice.kind == RouteChoice::Kind::bad_hello) return std::string(choice.error);
  return choice.kind == RouteChoice::Kind::none ? "none" : "wait";
}

TEST(RouteTable, TakesTheFirstRouteNotTheMostExact) {
  const RouteTable table(Routes{{.sni = {"a.db.test"}}, {.sni = {"x.test", "*.db.test"}}, {.sni = {"b.db.test"}}});
  const std::vector<std::pair<std::string, std::string>> cases{
      {"A.DB.test", "0"},  {"b.db.test", "1"},    {"c.a.db.test", "1"}, {"x.test", "1"},
      {"db.test", "none"}, {"mydb.test", "none"}, {"xx.test", "none"},  {"", "none"}};
  for (const auto& [name, expected] : cases)
    EXPECT_EQ(verdict(table, {.first_bytes = hello_for(name)}), expected) << name;
}

TEST(RouteTable, NeedsEveryConditionOfARoute) {
  const RouteTable table(Routes{{.sni = {"a.test"}, .alpn = {"h2"}, .source = {Cidr::parse("10.0.0.0/8")}}});
  EXPECT_EQ(verdict(table, {from("10.0.0.1"), hello_for("a.test", {"x", "h2"})}), "0");
  EXPECT_EQ(verdict(table, {from("11.0.0.1"), hello_for("a.test", {"h2"})}), "none");
  EXPECT_EQ(verdict(table, {from("10.0.0.1"), hello_for("a.test", {"h2c"})}), "none");
  EXPECT_EQ(verdict(table, {from("10.0.0.1"), hello_for("b.test", {"h2"})}), "none");
}

TEST(RouteTable, WaitsOnlyForAnEarlierRouteThatCouldStillHold) {
  const RouteTable table(Routes{{.source = {Cidr::parse("10.0.0.1")}, .prefix = {"GET /admin"}},
                                {.source = {Cidr::parse("10.0.0.0/8")}},
                                {.prefix = {"GET ", "SSH-"}}});
  EXPECT_EQ(verdict(table, {from("10.0.0.2"), ""}), "1");
  EXPECT_EQ(verdict(table, {from("10.0.0.1"), "GET /a"}), "wait");
  EXPECT_EQ(verdict(table, {from("10.0.0.1"), "GET /b"}), "1");
  EXPECT_EQ(verdict(table, {from("10.0.0.1"), "GET /admin"}), "0");
  EXPECT_EQ(verdict(table, {.client = from("10.0.0.1"), .no_more_bytes = true}), "1");
  EXPECT_EQ(verdict(table, {from("::1"), "SS"}), "wait");
  EXPECT_EQ(verdict(table, {from("::1"), "SM"}), "none");
}

TEST(RouteTable, AnUnfinishedHelloNeverMeansNoName) {
  const RouteTable table(Routes{{.sni = {"a.test"}}, {}});
  const std::string hello = hello_for("a.test");
  for (size_t size = 1; size < hello.size(); ++size) {
    const Bytes part = Bytes(hello).substr(0, size);
    ASSERT_EQ(verdict(table, {.first_bytes = part}), "wait");
    ASSERT_EQ(verdict(table, {.first_bytes = part, .no_more_bytes = true}), "the ClientHello is unfinished");
  }
  EXPECT_EQ(verdict(table, {}), "wait");
  EXPECT_EQ(verdict(table, {.no_more_bytes = true}), "1");
  EXPECT_EQ(verdict(table, {.first_bytes = "plain"}), "1");
}

TEST(RouteTable, ABadHelloMattersOnlyToRoutesThatReadIt) {
  const RouteTable table(Routes{{.source = {Cidr::parse("10.0.0.1")}}, {.alpn = {"h2"}}, {}});
  const std::string bad = hello_bytes::records("\x02");
  EXPECT_EQ(verdict(table, {from("10.0.0.1"), bad}), "0");
  EXPECT_EQ(verdict(table, {from("10.0.0.2"), bad}), "the first message is not a ClientHello");
}

TEST(RouteTable, AfterOurOwnHandshakeTheBytesAreOnlyPayload) {
  const RouteTable table(Routes{{.sni = {"inner.test"}}, {.sni = {"outer.test"}}});
  const ClientHello ours{.status = ClientHello::Status::complete, .server_name = "outer.test"};
  EXPECT_EQ(verdict(table, {.terminated = &ours}), "1");
  EXPECT_EQ(verdict(table, {.first_bytes = hello_for("inner.test"), .terminated = &ours}), "1");
}

TEST(RouteTable, SourcesKeepTheFamiliesApart) {
  const RouteTable table(Routes{{.source = {Cidr::parse("::/0")}}, {.source = {Cidr::parse("0.0.0.0/0")}}});
  EXPECT_EQ(verdict(table, {from("::1")}), "0");
  EXPECT_EQ(verdict(table, {from("10.0.0.1")}), "1");
  EXPECT_EQ(verdict(table, {Endpoint{}}), "none");
}

TEST(RouteTable, FindsEachOfTenThousand) {
  Routes routes;
  for (int i = 0; i < 10'000; ++i) routes.push_back({.sni = {fmt::format("*.t{}.test", i)}});
  const RouteTable table(routes);
  for (int i = 0; i < 10'000; i += 99) {
    ASSERT_EQ(verdict(table, {.first_bytes = hello_for(fmt::format("www.t{}.test", i))}), std::to_string(i));
  }
}

// The rules as the manual states them.
std::string verdict_by_trying_each(const Routes& routes, const RouteQuery& query) {
  const auto allows = [](const auto& values, auto test) { return values.empty() || std::ranges::any_of(values, test); };
  const ClientHello& hello = *query.terminated;
  const auto is_name = [&](Bytes pattern) {
    return pattern.starts_with('*') ? hello.server_name.ends_with(pattern.substr(1)) : hello.server_name == pattern;
  };
  for (size_t i = 0; i < routes.size(); ++i) {
    const RouteConditions& route = routes[i];
    if (!allows(route.sni, is_name) || !allows(route.alpn, [&](Bytes name) { return name == hello.alpn.front(); }) ||
        !allows(route.source, [&](const Cidr& c) { return c.first <= query.client.ip && query.client.ip <= c.last; })) {
      continue;
    }
    if (allows(route.prefix, [&](Bytes prefix) { return query.first_bytes.starts_with(prefix); }))
      return std::to_string(i);
    const auto may_come = [&](Bytes prefix) { return prefix.starts_with(query.first_bytes); };
    if (!query.no_more_bytes && allows(route.prefix, may_come)) return "wait";
  }
  return "none";
}

TEST(RouteTable, AgreesWithTryingEachRouteInTurn) {
  std::mt19937 random(1);
  const auto word = [&](size_t shortest) {
    std::string text(shortest + random() % 4, ' ');
    std::ranges::generate(text, [&] { return "a\xf0"[random() % 2]; });
    return text;
  };
  const auto address = [&] { return fmt::format("10.0.0.{}", random() % 32); };
  for (int round = 0; round < 150; ++round) {
    Routes routes(random() % 20);
    for (RouteConditions& route : routes) {
      for (size_t n = random() % 3; n > 0; --n) route.sni.push_back((random() % 2 ? "*." : "") + word(1));
      for (size_t n = random() % 2; n > 0; --n) route.alpn.push_back(word(1));
      for (size_t n = random() % 3; n > 0; --n) route.prefix.push_back(word(1));
      for (size_t n = random() % 3; n > 0; --n) {
        route.source.push_back(Cidr::parse(fmt::format("{}/{}", address(), 27 + random() % 6)));
      }
    }
    const RouteTable table(routes);
    for (int i = 0; i < 60; ++i) {
      const ClientHello hello{ClientHello::Status::complete, (random() % 2 ? "w." : "") + word(1), {word(1)}};
      const std::string bytes = word(0);
      const RouteQuery query{from(address()), bytes, &hello, random() % 4 == 0};
      ASSERT_EQ(verdict(table, query), verdict_by_trying_each(routes, query)) << "round " << round << ", query " << i;
    }
  }
}

}  // namespace
}  // namespace culvert
