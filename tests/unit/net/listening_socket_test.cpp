#include "core/net/listening_socket.h"

#include <fcntl.h>
#include <gmock/gmock.h>

#include <filesystem>

#include "tests/support/files.h"
#include "tests/support/ports.h"

namespace culvert {
namespace {

Address at(const std::string& host, uint16_t port) { return Address::parse(host + ":" + std::to_string(port)); }

bool answers(const Address& address) {
  const SocketAddress target(address);
  const Descriptor client(::socket(target.family(), SOCK_STREAM, 0));
  return ::connect(client.get(), target.get(), target.size) == 0;
}

bool has_ipv6_loopback() {
  const SocketAddress loopback(Address::of({IpAddress::parse("::1").value(), 0}));
  const Descriptor socket(::socket(AF_INET6, SOCK_STREAM, 0));
  return ::bind(socket.get(), loopback.get(), loopback.size) == 0;
}

auto refused_with(const std::string& text) {
  return testing::ThrowsMessage<std::system_error>(testing::HasSubstr(text));
}

TEST(ListeningSocket, NeverBlocksAndIsNotInherited) {
  const Address address = at("127.0.0.1", test::free_port());
  const Descriptor socket = listen_on(address);
  EXPECT_TRUE(::fcntl(socket.get(), F_GETFL) & O_NONBLOCK);
  EXPECT_TRUE(::fcntl(socket.get(), F_GETFD) & FD_CLOEXEC);
  EXPECT_TRUE(answers(address));
}

TEST(ListeningSocket, NamesAPortThatIsTaken) {
  const Address address = at("127.0.0.1", test::free_port());
  const Descriptor first = listen_on(address);
  EXPECT_THAT([&] { listen_on(address); }, refused_with(address.to_string() + ": Address already in use"));
}

TEST(ListeningSocket, OnlyABarePortServesBothFamilies) {
  if (!has_ipv6_loopback()) GTEST_SKIP() << "no IPv6";
  const uint16_t both = test::free_port(), v6_only = test::free_port();
  const Descriptor wide = listen_on(at("", both)), narrow = listen_on(at("[::]", v6_only));
  EXPECT_TRUE(answers(at("127.0.0.1", both)));
  EXPECT_TRUE(answers(at("[::1]", both)));
  EXPECT_FALSE(answers(at("127.0.0.1", v6_only)));
  EXPECT_TRUE(listens_on(wide.get(), at("", both)));
  EXPECT_FALSE(listens_on(wide.get(), at("[::]", both)));
  EXPECT_TRUE(listens_on(narrow.get(), at("[::]", v6_only)));
  EXPECT_FALSE(listens_on(narrow.get(), at("", v6_only)));
}

TEST(ListeningSocket, RecognisesItsOwnAddressOnly) {
  const uint16_t port = test::free_port();
  const Descriptor socket = listen_on(at("localhost", port));
  EXPECT_TRUE(listens_on(socket.get(), at("localhost", port)));
  EXPECT_TRUE(listens_on(socket.get(), at("127.0.0.1", port)));
  EXPECT_FALSE(listens_on(socket.get(), at("127.0.0.2", port)));
  EXPECT_FALSE(listens_on(socket.get(), at("127.0.0.1", port + 1)));
  EXPECT_FALSE(listens_on(socket.get(), at("", port)));
  EXPECT_FALSE(listens_on(-1, at("127.0.0.1", port)));
}

TEST(ListeningSocket, ReplacesAStaleFileButNotALiveOne) {
  const test::TempDir folder;
  const Address address = Address::parse("unix:" + folder / "s");
  listen_on(address);
  ASSERT_FALSE(answers(address));
  const Descriptor live = listen_on(address, true);
  EXPECT_THAT([&] { listen_on(address); }, refused_with("already in use"));
  EXPECT_TRUE(answers(address));
  EXPECT_TRUE(listens_on(live.get(), address));
  EXPECT_EQ(std::filesystem::status(address.name).permissions(), std::filesystem::perms{0600});
}

TEST(ListeningSocket, LeavesOtherFilesAlone) {
  const test::TempDir folder;
  const std::string path = folder.write("notes", "precious");
  EXPECT_THAT([&] { listen_on(Address::parse("unix:" + path)); }, refused_with("not a socket"));
  EXPECT_EQ(test::read_file(path), "precious");
}

}  // namespace
}  // namespace culvert
