#include <algorithm>

#include "core/connection/route_table.h"
#include "core/protocol/starttls.h"
#include "tests/fuzz/target.h"

namespace culvert::fuzz {
namespace {

const std::vector<RouteConditions> kRoutes{
    {.prefix = {"SSH-", "GET "}},
    {.sni = {"a.db.test"}, .alpn = {"h2"}},
    {.sni = {"*.db.test", "db.test"}},
    {.alpn = {"h2", "mqtt"}, .prefix = {"\x16\x03\x01"}},
    {.sni = {"*.test"}},
    {.prefix = {"\x16\x03\x03", "SS"}},
};

// The routes as the manual describes them, with no index.
RouteChoice first_that_holds(Bytes input, const ClientHello& hello) {
  const auto holds = [](const std::vector<std::string>& values, const auto& matches) {
    return values.empty() || std::ranges::any_of(values, matches);
  };
  const auto is_name = [&](Bytes pattern) {
    return pattern.starts_with('*') ? hello.server_name.ends_with(pattern.substr(1)) : hello.server_name == pattern;
  };
  const auto is_offered = [&](Bytes protocol) { return std::ranges::count(hello.alpn, protocol) > 0; };
  const auto is_start = [&](Bytes prefix) { return input.starts_with(prefix); };
  for (size_t index = 0; index < kRoutes.size(); ++index) {
    const RouteConditions& route = kRoutes[index];
    if (holds(route.sni, is_name) && holds(route.alpn, is_offered) && holds(route.prefix, is_start)) {
      return {RouteChoice::Kind::route, index};
    }
  }
  return {};
}

bool is_same(const RouteChoice& one, const RouteChoice& other) {
  return one.kind == other.kind && one.index == other.index;
}

// What comes before a ClientHello. However few of its bytes have come, the answer is the final one or "wait".
void check_opening(const StartTls& protocol, Bytes input) {
  const StartTls::Opening opening = protocol.read(input);
  assert(opening.size <= input.size());
  for (size_t size = 0; size < input.size(); size += 1 + size / 16) {
    const StartTls::Opening early = protocol.read(input.substr(0, size));
    assert(early.kind == StartTls::Opening::Kind::incomplete ||
           (early.kind == opening.kind && early.size == opening.size));
  }
}

}  // namespace

void test_one(Bytes input) {
  static const RouteTable kTable(kRoutes);
  if (input.empty()) return;
  for (const StartTls& protocol : starttls_protocols()) check_opening(protocol, input);
  const ClientHello hello = parse_client_hello(input);
  const RouteChoice choice = kTable.choose({.first_bytes = input, .no_more_bytes = true});
  if (hello.status == ClientHello::Status::complete || hello.status == ClientHello::Status::not_tls) {
    assert(is_same(choice, first_that_holds(input, hello)));
  } else {
    assert(choice.kind == RouteChoice::Kind::bad_hello && !choice.error.empty());
  }

  // The first decision on a stream that trickles in is the same.
  const size_t step = 1 + static_cast<uint8_t>(input.back()) % 32;
  HelloProgress progress;
  RouteChoice early{RouteChoice::Kind::need_bytes};
  for (size_t size = step; early.kind == RouteChoice::Kind::need_bytes; size += step) {
    assert(size <= input.size() + step);
    early = kTable.choose(
        {.first_bytes = input.substr(0, size), .no_more_bytes = size > input.size(), .progress = &progress});
  }
  assert(is_same(early, choice));
}

}  // namespace culvert::fuzz
