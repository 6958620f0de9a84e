#include "core/connection/route_table.h"

#include <algorithm>

#include "core/base/host_name.h"

// Each kind of condition becomes a test of how some key starts, so one kind of index serves them all. A route is filed
// as its shape (the kinds that it uses) and then its position. The routes of one shape thus lie together and in order
// in every list, and the first that holds is the first number that the lists of its kinds share.
namespace culvert {
namespace {

enum ConditionKind : uint8_t { kBySni, kByAlpn, kBySource, kByPrefix, kConditionKinds };
constexpr uint8_t kHelloKinds = 1 << kBySni | 1 << kByAlpn;

using Matches = std::array<std::vector<const PrefixIndex::Values*>, kConditionKinds>;
constexpr uint64_t kNoRoute = UINT64_MAX;

uint64_t filed_as(uint8_t shape, size_t position) { return uint64_t{shape} << 32 | position; }
uint8_t shape_of(uint64_t filed) { return filed >> 32; }
uint32_t position_of(uint64_t filed) { return static_cast<uint32_t>(filed); }

// Backwards, so that a wildcard is a start. The NUL, which no name holds, makes an exact name match only itself.
std::string name_key(Bytes name) { return std::string(name.rbegin(), name.rend()) + '\0'; }

std::string pattern_key(Bytes written) {
  const std::string pattern = canonical_host_name(written);
  return pattern.starts_with('*') ? std::string(pattern.rbegin(), pattern.rend() - 1) : name_key(pattern);
}

std::string protocol_key(Bytes protocol) { return static_cast<char>(protocol.size()) + std::string(protocol); }

// The family, then a byte for each bit that all addresses of the range share.
std::string range_key(const Cidr& range) {
  const bool is_v4 = range.first.is_v4();
  std::string key(1, is_v4 ? '4' : '6');
  for (size_t bit = is_v4 ? 96 : 0; bit < 128; ++bit) {
    const auto digit = [bit](const IpAddress& ip) { return ip.octets[bit / 8] & 0x80 >> bit % 8 ? '1' : '0'; };
    if (digit(range.first) != digit(range.last)) break;
    key += digit(range.first);
  }
  return key;
}

uint64_t next_match(const Matches::value_type& lists, uint64_t from) {
  uint64_t next = kNoRoute;
  for (const PrefixIndex::Values* list : lists) {
    const auto found = std::ranges::lower_bound(*list, from);
    if (found != list->end()) next = std::min(next, *found);
  }
  return next;
}

// Each kind in turn skips ahead to its next match, until all agree.
uint64_t first_of_shape(uint8_t shape, size_t from, const Matches& matches) {
  for (uint64_t candidate = filed_as(shape, from);;) {
    const uint64_t before = candidate;
    for (size_t kind = 0; kind < kConditionKinds; ++kind) {
      if (shape & 1 << kind) candidate = next_match(matches[kind], candidate);
    }
    if (shape_of(candidate) != shape) return kNoRoute;
    if (candidate == before) return candidate;
  }
}

}  // namespace

RouteTable::RouteTable(std::span<const RouteConditions> routes) {
  std::array<PrefixIndex::Entries, kConditionKinds> entries;
  for (size_t position = 0; position < routes.size(); ++position) {
    const RouteConditions& route = routes[position];
    const uint8_t shape = !route.sni.empty() << kBySni | !route.alpn.empty() << kByAlpn |
                          !route.source.empty() << kBySource | !route.prefix.empty() << kByPrefix;
    if (shape == 0) {
      unconditional_.push_back(position);
      continue;
    }
    if (std::ranges::find(shapes_, shape) == shapes_.end()) shapes_.push_back(shape);
    reads_hello_ |= (shape & kHelloKinds) != 0;
    const uint64_t filed = filed_as(shape, position);
    for (const std::string& pattern : route.sni) entries[kBySni].emplace_back(pattern_key(pattern), filed);
    for (const std::string& protocol : route.alpn) entries[kByAlpn].emplace_back(protocol_key(protocol), filed);
    for (const Cidr& range : route.source) entries[kBySource].emplace_back(range_key(range), filed);
    for (const std::string& prefix : route.prefix) entries[kByPrefix].emplace_back(prefix, filed);
  }
  for (size_t kind = 0; kind < kConditionKinds; ++kind) indexes_[kind] = PrefixIndex(std::move(entries[kind]));
}

RouteChoice RouteTable::choose(const RouteQuery& query) const {
  ClientHello passing{.status = ClientHello::Status::not_tls};
  if (reads_hello_ && !query.terminated && !(query.first_bytes.empty() && query.no_more_bytes)) {
    passing = parse_client_hello(query.first_bytes, query.progress);
  }
  const ClientHello& hello = query.terminated ? *query.terminated : passing;

  Matches matches;
  if (!hello.server_name.empty()) indexes_[kBySni].find(name_key(hello.server_name), matches[kBySni]);
  auto& by_alpn = matches[kByAlpn];
  for (const std::string& protocol : hello.alpn) indexes_[kByAlpn].find(protocol_key(protocol), by_alpn);
  std::ranges::sort(by_alpn);  // a client may offer one protocol thousands of times
  by_alpn.erase(std::unique(by_alpn.begin(), by_alpn.end()), by_alpn.end());
  if (query.client.known() && !indexes_[kBySource].empty()) {
    indexes_[kBySource].find(range_key({query.client.ip, query.client.ip}), matches[kBySource]);
  }
  indexes_[kByPrefix].find(query.first_bytes, matches[kByPrefix]);

  const auto first_match = [&] {
    const auto any = std::ranges::lower_bound(unconditional_, query.first_route);
    uint64_t first = any != unconditional_.end() ? filed_as(0, *any) : kNoRoute;
    for (const uint8_t shape : shapes_)
      first = std::ranges::min(first, first_of_shape(shape, query.first_route, matches), {}, position_of);
    return first;
  };
  const uint64_t certain = first_match();

  // It stands only if no earlier route could hold, given what is not known yet.
  const bool is_invalid = passing.status == ClientHello::Status::invalid;
  const bool is_unread = is_invalid || passing.status == ClientHello::Status::incomplete;
  if (is_unread) {
    for (const ConditionKind kind : {kBySni, kByAlpn}) indexes_[kind].find_extensions("", matches[kind]);
  }
  if (!query.no_more_bytes) indexes_[kByPrefix].find_extensions(query.first_bytes, matches[kByPrefix]);
  const uint64_t possible = first_match();

  if (certain == possible) {
    return certain == kNoRoute ? RouteChoice{} : RouteChoice{RouteChoice::Kind::route, position_of(certain)};
  }
  if (is_unread && (shape_of(possible) & kHelloKinds) && (is_invalid || query.no_more_bytes)) {
    return {.kind = RouteChoice::Kind::bad_hello,
            .error = is_invalid ? passing.error : "the ClientHello is unfinished"};
  }
  return {.kind = RouteChoice::Kind::need_bytes};
}

}  // namespace culvert
