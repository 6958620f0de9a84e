#include "core/framing/proxy_header.h"

#include <gmock/gmock.h>

namespace culvert {
namespace {

using namespace std::string_literals;

const std::string kProxySignature = "\r\n\r\n\0\r\nQUIT\n"s;
const std::string kProxiedV4 = "\x0a\0\0\x01\x0a\0\0\x02\x01\x02\0\x50"s;

std::string binary_header(char command, char protocol, const std::string& payload) {
  return kProxySignature + command + protocol + static_cast<char>(payload.size() >> 8) +
         static_cast<char>(payload.size()) + payload;
}

ProxiedAddresses proxied(Bytes source, Bytes destination) {
  return {{IpAddress::parse(source).value(), 258}, {IpAddress::parse(destination).value(), 80}};
}

void expect_proxy_header(const std::string& header, const std::optional<ProxiedAddresses>& addresses) {
  for (size_t size = 0; size < header.size(); ++size) {
    ASSERT_EQ(parse_proxy_header(Bytes(header).substr(0, size)).status, ProxyHeader::Status::incomplete) << size;
  }
  for (const std::string& input : {header, header + "payload\r\n"}) {
    const ProxyHeader parsed = parse_proxy_header(input);
    EXPECT_EQ(parsed.status, ProxyHeader::Status::complete) << parsed.error;
    EXPECT_EQ(parsed.size, header.size());
    EXPECT_EQ(parsed.addresses, addresses);
  }
}

TEST(ProxyHeader, ReadsVersionOneAtEverySplit) {
  expect_proxy_header("PROXY TCP4 10.0.0.1 10.0.0.2 258 80\r\n", proxied("10.0.0.1", "10.0.0.2"));
  expect_proxy_header("PROXY TCP6 FD00::1 ::ffff:10.0.0.2 258 80\r\n", proxied("fd00::1", "10.0.0.2"));
  expect_proxy_header("PROXY UNKNOWN\r\n", std::nullopt);
  expect_proxy_header("PROXY UNKNOWN " + std::string(91, 'x') + "\r\n", std::nullopt);
}

TEST(ProxyHeader, ReadsVersionTwoAtEverySplitAndSkipsTlvs) {
  expect_proxy_header(binary_header(0x21, 0x11, kProxiedV4), proxied("10.0.0.1", "10.0.0.2"));
  const std::string tlv = "\xe0\xff\xf0" + std::string(0xfff0, 't');
  expect_proxy_header(binary_header(0x21, 0x11, kProxiedV4 + tlv), proxied("10.0.0.1", "10.0.0.2"));
}

TEST(ProxyHeader, UsesTheSocketsAddressesWhenItHasNoTcpOnes) {
  expect_proxy_header(binary_header(0x20, 0, ""), std::nullopt);
  expect_proxy_header(binary_header(0x20, 0x11, kProxiedV4), std::nullopt);
  expect_proxy_header(binary_header(0x21, 0, "ignored"), std::nullopt);
  expect_proxy_header(binary_header(0x21, 0x12, kProxiedV4), std::nullopt);
  expect_proxy_header(binary_header(0x21, 0x31, std::string(216, '\0')), std::nullopt);
}

TEST(ProxyHeader, NamesEachFault) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"G", "does not start"},
      {"proxy ", "does not start"},
      {"PROXY UNKNOWN " + std::string(92, 'x') + "\r\n", "107 bytes"},
      {"PROXY TCP4 1.1.1.1 2.2.2.2 1 2\n", "not CRLF"},
      {"PROXY \n", "not CRLF"},
      {"PROXY \r\n", "protocol is not"},
      {"PROXY UDP4 1.1.1.1 2.2.2.2 1 2\r\n", "protocol is not"},
      {"PROXY TCP4 ::1 2.2.2.2 1 2\r\n", "bad address"},
      {"PROXY TCP6 ::1 2.2.2.2 1 2\r\n", "bad address"},
      {"PROXY TCP4  1.1.1.1 2.2.2.2 1 2\r\n", "bad address"},
      {"PROXY TCP4 1.1.1.1 2.2.2.2 1\r\n", "bad port"},
      {"PROXY TCP4 1.1.1.1 2.2.2.2 01 2\r\n", "bad port"},
      {"PROXY TCP4 1.1.1.1 2.2.2.2 1 65536\r\n", "bad port"},
      {"PROXY TCP4 1.1.1.1 2.2.2.2 1 2 3\r\n", "bad port"},
      {binary_header(0x11, 0x11, kProxiedV4), "version 2"},
      {binary_header(0x22, 0x11, kProxiedV4), "command"},
      {binary_header(0x21, 0x41, kProxiedV4), "family"},
      {binary_header(0x21, 0x13, kProxiedV4), "transport"},
      {binary_header(0x21, 0x21, kProxiedV4), "too short"},
  };
  for (const auto& [input, cause] : cases) {
    const ProxyHeader parsed = parse_proxy_header(input);
    EXPECT_EQ(parsed.status, ProxyHeader::Status::invalid) << input;
    EXPECT_THAT(std::string(parsed.error), testing::HasSubstr(cause)) << input;
  }
}

TEST(ProxyHeader, WritesTheBytesOfTheSpecification) {
  const ProxiedAddresses v4 = proxied("10.0.0.1", "10.0.0.2");
  EXPECT_EQ(make_proxy_header(ProxyVersion::v1, v4), "PROXY TCP4 10.0.0.1 10.0.0.2 258 80\r\n");
  EXPECT_EQ(make_proxy_header(ProxyVersion::v2, v4), binary_header(0x21, 0x11, kProxiedV4));
  EXPECT_EQ(make_proxy_header(ProxyVersion::v1, std::nullopt), "PROXY UNKNOWN\r\n");
  EXPECT_EQ(make_proxy_header(ProxyVersion::v2, std::nullopt), binary_header(0x20, 0, ""));
}

TEST(ProxyHeader, WritesMixedFamiliesAsIPv6) {
  const ProxiedAddresses mixed = proxied("fd00::1", "10.0.0.2");
  EXPECT_EQ(make_proxy_header(ProxyVersion::v1, mixed), "PROXY TCP6 fd00::1 ::ffff:a00:2 258 80\r\n");
  EXPECT_EQ(make_proxy_header(ProxyVersion::v2, mixed).substr(13, 3), "\x21\0\x24"s);
  for (const auto version : {ProxyVersion::v1, ProxyVersion::v2})
    expect_proxy_header(make_proxy_header(version, mixed), mixed);
}

}  // namespace
}  // namespace culvert
