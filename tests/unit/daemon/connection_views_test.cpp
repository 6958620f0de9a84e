#include "daemon/admin/connection_views.h"

#include <gmock/gmock.h>

#include "daemon/admin/documents.h"
#include "daemon/admin/raw_tap.h"

namespace culvert::admin {
namespace {

ConnectionInfo connection_with(uint64_t id, const char* ip, uint64_t bytes, bool is_closed = false) {
  return {.id = id,
          .client = {*IpAddress::parse(ip), static_cast<uint16_t>(id)},
          .listener = "main",
          .requests = {.bytes = bytes},
          .ending = is_closed ? std::optional(CloseCause()) : std::nullopt};
}

Json list_of(const std::vector<ConnectionInfo>& connections) {
  return Json::parse(connections_line(connections)).at("connections");
}

TEST(ConnectionViews, ARateIsOfNowAndNotOfAConnectionsLife) {
  const Json before = list_of({connection_with(1, "::1", 1'000'000), connection_with(2, "::1", 0)});
  Json now =
      list_of({connection_with(1, "::1", 1'000'000), connection_with(2, "::1", 20), connection_with(3, "::1", 10)});
  add_rates(now, before, 2);
  sort_connections(now, "rate");
  EXPECT_EQ(now[0]["id"], 2);
  EXPECT_EQ(now[0]["request_byte_rate"], 10);
  EXPECT_EQ(now[1]["id"], 3);
  sort_connections(now, "bytes");
  EXPECT_EQ(now[0]["id"], 1);
}

TEST(ConnectionViews, AClientWithOnlyShortConnectionsIsSeen) {
  const Json before = list_of({connection_with(1, "::1", 100), connection_with(2, "10.0.0.2", 999, true)});
  const Json now = list_of({connection_with(1, "::1", 105), connection_with(2, "10.0.0.2", 999, true),
                            connection_with(3, "10.0.0.3", 40, true), connection_with(4, "10.0.0.3", 2, true)});
  EXPECT_THAT(
      client_table(now, before, 1).lines(),
      testing::ElementsAre(testing::StartsWith("CLIENT"), testing::ContainsRegex("^10.0.0.3 +main +0 +2 +0 +42 B"),
                           testing::ContainsRegex("^::1 +main +1 +0 +0 +5 B")));
}

TEST(RawTap, PassesAnyBytesAndCountsThoseThatDoNotFit) {
  const Endpoint client{*IpAddress::parse("127.0.0.9"), 4000};
  RawTap tap(client.ip);
  tap.see_input(client, "#\n\xff", true);
  tap.see_input({*IpAddress::parse("127.0.0.1"), 4000}, "other", true);
  tap.see_input(client, "x", false);
  EXPECT_EQ(tap.take_lines(), "230AFF\n+78\n");
  EXPECT_EQ(RawTap::bytes_of("230AFF") + RawTap::bytes_of("+78"), "#\n\377x");

  tap.see_input(client, std::string(RawTap::kMostBytes, 'x'), true);
  tap.see_input(client, "lost", true);
  EXPECT_TRUE(tap.take_lines().ends_with("78\n# 4 more bytes not shown\n"));
}

}  // namespace
}  // namespace culvert::admin
