#include "core/net/address.h"

#include <gmock/gmock.h>

namespace culvert {
namespace {

TEST(Address, ReadsEveryKindAndPrintsItBack) {
  using enum Address::Kind;
  const std::vector<std::tuple<Bytes, Address::Kind, Bytes>> cases{
      {"127.0.0.1:0100", ip, "127.0.0.1:100"},    {"[0::1]:65535", ip, "[::1]:65535"},
      {"[::ffff:1.2.3.4]:1", ip, "1.2.3.4:1"},    {":9000", any, ":9000"},
      {"DB_1.Test:5432", host, "db_1.test:5432"}, {"UNIX:/run/A.sock", path, "unix:/run/A.sock"},
  };
  for (const auto& [text, kind, printed] : cases) {
    const Address address = Address::parse(text);
    EXPECT_EQ(address.kind, kind) << text;
    EXPECT_EQ(address.to_string(), printed);
    EXPECT_EQ(Address::parse(printed), address);
  }
}

TEST(Address, SaysWhatToWriteInstead) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"9000", "127.0.0.1:9000 for this machine only, or :9000"},
      {"*:80", "write :80"},
      {"tcp://a:1", "no scheme"},
      {"", "port is missing"},
      {"[::1]", "port is missing"},
      {"::1:80", "in brackets"},
      {"a:0", "1 to 65535"},
      {"a:70000", "1 to 65535"},
      {"a:-1", "1 to 65535"},
      {"a:10x", "1 to 65535"},
      {"a:", "1 to 65535"},
      {"1.2.3.999:1", "not an IP address"},
      {"a b:1", "not a host name"},
      {"unix:", "write unix:PATH"},
      {"unix:" + std::string(108, 'p'), "at most 107 bytes"},
  };
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT([written = text] { Address::parse(written); },
                testing::ThrowsMessage<std::invalid_argument>(testing::HasSubstr(cause)));
  }
}

TEST(SocketAddress, ConvertsBothWays) {
  for (const auto& [text, family] : std::vector<std::pair<std::string, int>>{
           {"10.0.0.1:258", AF_INET}, {"[fd00::1]:258", AF_INET6}, {"unix:" + std::string(107, 'p'), AF_UNIX}}) {
    const SocketAddress address(Address::parse(text));
    EXPECT_EQ(address.family(), family);
    EXPECT_EQ(address.address().to_string(), text);
    EXPECT_EQ(address.endpoint().known(), family != AF_UNIX);
  }
}

}  // namespace
}  // namespace culvert
