#include "core/framing/proxy_header.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "core/framing/wire_reader.h"

namespace culvert {
namespace {

constexpr Bytes kV1Signature = "PROXY ";
constexpr size_t kLongestV1Header = 107;

//   | signature: 12 | version, command: 1 | family, transport: 1 | length: 2 | addresses | ports | TLVs |
constexpr Bytes kV2Signature{"\r\n\r\n\0\r\nQUIT\n", 12};
constexpr char kV2Local = 0x20;
constexpr char kV2Proxy = 0x21;
enum V2Family : uint8_t { kV2Unspecified, kV2Inet, kV2Inet6, kV2Unix };
enum V2Transport : uint8_t { kV2Stream = 1, kV2Datagram };

ProxyHeader bad_header(std::string_view cause) { return {.status = ProxyHeader::Status::invalid, .error = cause}; }

ProxyHeader whole_header(size_t size, std::optional<ProxiedAddresses> addresses = std::nullopt) {
  return {.status = ProxyHeader::Status::complete, .size = size, .addresses = addresses};
}

bool may_start_with(Bytes input, Bytes signature) { return signature.starts_with(input.substr(0, signature.size())); }

Bytes take_word(Bytes& line) {
  const Bytes word = line.substr(0, line.find(' '));
  line.remove_prefix(std::min(word.size() + 1, line.size()));
  return word;
}

std::optional<IpAddress> v1_ip(Bytes word, bool is_v6) {
  return (word.find(':') != Bytes::npos) == is_v6 ? IpAddress::parse(word) : std::nullopt;
}

std::optional<uint16_t> v1_port(Bytes word) {
  uint16_t port = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), port);
  if (error != std::errc() || end != word.end() || (word.size() > 1 && word.front() == '0')) return std::nullopt;
  return port;
}

ProxyHeader parse_v1(Bytes input) {
  const size_t end = input.substr(0, kLongestV1Header).find('\n');
  if (end == Bytes::npos) {
    return input.size() < kLongestV1Header ? ProxyHeader{} : bad_header("the PROXY v1 line is longer than 107 bytes");
  }
  if (input[end - 1] != '\r') return bad_header("the PROXY v1 line ends in LF, not CRLF");
  Bytes line = input.substr(0, end - 1).substr(kV1Signature.size());
  const Bytes protocol = take_word(line);
  if (protocol == "UNKNOWN") return whole_header(end + 1);
  if (protocol != "TCP4" && protocol != "TCP6") return bad_header("the PROXY v1 protocol is not TCP4, TCP6 or UNKNOWN");
  const auto source = v1_ip(take_word(line), protocol == "TCP6");
  const auto destination = v1_ip(take_word(line), protocol == "TCP6");
  if (!source || !destination) return bad_header("the PROXY v1 line has a bad address for its protocol");
  const auto source_port = v1_port(take_word(line));
  const auto destination_port = v1_port(line);
  if (!source_port || !destination_port) return bad_header("the PROXY v1 line has a bad port");
  return whole_header(end + 1, ProxiedAddresses{{*source, *source_port}, {*destination, *destination_port}});
}

ProxyHeader parse_v2(Bytes input) {
  WireReader header(input.substr(kV2Signature.size()));
  const size_t command = header.number(1);
  const size_t protocol = header.number(1);
  if (header.overran()) return {};
  if (command >> 4 != 2) return bad_header("the binary PROXY header is not of version 2");
  if (command != kV2Local && command != kV2Proxy) return bad_header("the PROXY v2 command is not LOCAL or PROXY");
  const size_t family = protocol >> 4;
  const size_t transport = protocol & 0xf;
  if (command == kV2Proxy && (family > kV2Unix || transport > kV2Datagram)) {
    return bad_header("the PROXY v2 header has an unknown address family or transport");
  }
  const Bytes payload = header.counted(2);
  if (header.overran()) return {};
  const size_t size = kV2Signature.size() + 4 + payload.size();
  // For what it does not carry itself, a receiver may fall back on the socket's own addresses.
  if (command == kV2Local || transport != kV2Stream || (family != kV2Inet && family != kV2Inet6)) {
    return whole_header(size);
  }

  WireReader fields(payload);
  ProxiedAddresses addresses;
  addresses.source.ip = IpAddress::from_bytes(fields.take(family == kV2Inet ? 4 : 16));
  addresses.destination.ip = IpAddress::from_bytes(fields.take(family == kV2Inet ? 4 : 16));
  addresses.source.port = fields.number(2);
  addresses.destination.port = fields.number(2);
  if (fields.overran()) return bad_header("the PROXY v2 header is too short for its addresses");
  return whole_header(size, addresses);
}

// The grammar of v1 has no dots in an IPv6 address, though inet_ntop writes a mapped one so.
std::string v1_text(const IpAddress& ip, bool as_v4) {
  if (as_v4 || !ip.is_v4()) return ip.to_string();
  return fmt::format("::ffff:{:x}:{:x}", ip.octets[12] << 8 | ip.octets[13], ip.octets[14] << 8 | ip.octets[15]);
}

std::string v2_number(size_t value) { return {static_cast<char>(value >> 8), static_cast<char>(value)}; }

}  // namespace

ProxyHeader parse_proxy_header(Bytes input) {
  if (input.starts_with(kV1Signature)) return parse_v1(input);
  if (input.starts_with(kV2Signature)) return parse_v2(input);
  if (may_start_with(input, kV1Signature) || may_start_with(input, kV2Signature)) return {};
  return bad_header("the connection does not start with a PROXY header");
}

std::string make_proxy_header(ProxyVersion version, const std::optional<ProxiedAddresses>& addresses) {
  if (!addresses) {
    return version == ProxyVersion::v1 ? "PROXY UNKNOWN\r\n"
                                       : std::string(kV2Signature) + kV2Local + '\0' + v2_number(0);
  }
  const auto& [source, destination] = *addresses;
  const bool as_v4 = source.ip.is_v4() && destination.ip.is_v4();
  if (version == ProxyVersion::v1) {
    return fmt::format("PROXY {} {} {} {} {}\r\n", as_v4 ? "TCP4" : "TCP6", v1_text(source.ip, as_v4),
                       v1_text(destination.ip, as_v4), source.port, destination.port);
  }
  const int width = as_v4 ? 4 : 16;
  std::string header(kV2Signature);
  header += {kV2Proxy, static_cast<char>((as_v4 ? kV2Inet : kV2Inet6) << 4 | kV2Stream)};
  header += v2_number(2 * width + 4);
  header.append(source.ip.octets.end() - width, source.ip.octets.end());
  header.append(destination.ip.octets.end() - width, destination.ip.octets.end());
  return header + v2_number(source.port) + v2_number(destination.port);
}

}  // namespace culvert
