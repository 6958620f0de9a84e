#include <sys/socket.h>

#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "tests/support/harness.h"

namespace culvert::test {
namespace {

bool has_ipv6_loopback() { return contains(read_file("/proc/net/if_inet6"), "00000000000000000000000000000001"); }

TEST(Addresses, Ipv6WorksOnBothLegs) {
  if (!has_ipv6_loopback()) GTEST_SKIP() << "this machine has no ::1";
  const Server server(answer_as("a"), free_address("[::1]"));
  const Culvert culvert(config_with({.servers = {"'@server'"}}),
                        {{"main", free_address("[::1]")}, {"server", server.address()}});
  EXPECT_EQ(who_answers(culvert), "a");
  EXPECT_CONTAINS(culvert.access_entry()["client"], "[::1]:");
  EXPECT_EQ(culvert.access_entry()["server"], server.address());
}

TEST(Addresses, APortAloneServesBothFamiliesAndRulesSeeIpv4AsIpv4) {
  if (!has_ipv6_loopback()) GTEST_SKIP() << "this machine has no ::1";
  const std::string port = free_address("");
  const Culvert culvert(config_with({.listener = "allow: [127.0.0.1, '::1']", .pipeline = "[echo]"}), {{"main", port}});
  EXPECT_EQ(connect_to("127.0.0.1" + port).ask("four\n"), "four\n");
  EXPECT_TRUE(culvert.access_entry()["client"].starts_with("127.0.0.1:"));
  EXPECT_EQ(connect_to("[::1]" + port).ask("six\n"), "six\n");
}

TEST(Addresses, AUnixPathIsRelativeToTheFileAndRemovedAtTheStop) {
  Culvert culvert("listeners: {main: {listen: 'unix:main.sock', pipeline: [echo]}}");
  EXPECT_EQ(connect_to("unix:" + culvert.dir() / "main.sock").ask("x\n"), "x\n");
  ASSERT_EQ(culvert.stop(), 0);
  EXPECT_FALSE(std::filesystem::exists(culvert.dir() / "main.sock"));
}

TEST(Addresses, AStaleUnixSocketIsReplaced) {
  const TempDir dir;
  const std::string address = Acceptor("unix:" + dir / "main.sock").address();
  const Culvert culvert(config_with({.pipeline = "[echo]"}), {{"main", address}});
  EXPECT_EQ(culvert.connect().ask("x\n"), "x\n");
}

TEST(Addresses, ALiveUnixSocketOrAnotherFileIsLeftAlone) {
  const TempDir dir;
  const Server live(answer_as("a"), "unix:" + dir / "live.sock");
  for (const std::string& path : {dir / "live.sock", dir.write("notes", "precious")}) {
    Culvert culvert;
    culvert.configure(config_with({.pipeline = "[echo]"}), {{"main", "unix:" + path}});
    const Result result = culvert.command({"run"});
    EXPECT_EQ(result.status, 1);
    EXPECT_CONTAINS(result.err, path);
  }
  EXPECT_EQ(connect_to(live.address()).ask("x\n"), "a x\n");
  EXPECT_EQ(read_file(dir / "notes"), "precious");
}

void send_with_a_descriptor(const Socket& socket, std::string bytes) {
  const int passed = STDERR_FILENO;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof passed)> control{};
  iovec data{bytes.data(), bytes.size()};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  cmsghdr* rights = CMSG_FIRSTHDR(&message);
  *rights = {.cmsg_len = CMSG_LEN(sizeof passed), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), &passed, sizeof passed);
  ASSERT_EQ(sendmsg(socket.fd(), &message, 0), bytes.size());
}

class UnixSockets : public ModeTest {};
IN_EVERY_MODE(UnixSockets);

TEST_P(UnixSockets, BytesBehindAPassedDescriptorComeThroughAlsoAfterAnUpgrade) {
  const TempDir dir;
  Acceptor acceptor("unix:" + dir / "server.sock");
  const Culvert culvert(config_with({.servers = {acceptor.address()}, .pipeline = pipeline()}),
                        {{"main", "unix:" + dir / "main.sock"}});
  Socket client = culvert.connect();
  client.send("hello\n");
  Socket server = acceptor.accept();
  ASSERT_EQ(server.read_line(), "hello\n");
  server.send("hello\n");
  ASSERT_EQ(client.read_line(), "hello\n");
  for (int round = 0; round < 2; ++round) {
    for (const auto& [from, to] : {std::pair(&client, &server), std::pair(&server, &client)}) {
      // Stopped, the engine finds both parts with one event.
      const pid_t engine = culvert.engine();
      kill(engine, SIGSTOP);
      send_with_a_descriptor(*from, "first ");
      from->send("second\n");
      kill(engine, SIGCONT);
      EXPECT_EQ(to->read_line(), "first second\n");
    }
    if (round == 0) upgrade_fully(culvert);
  }
}

TEST_P(UnixSockets, WorkOnBothLegsAndAMissingOneIsPassedOver) {
  const TempDir dir;
  const Server server(answer_as("a"), "unix:" + dir / "server.sock");
  const Culvert culvert(config_with({.servers = {"unix:absent.sock", server.address()}, .pipeline = pipeline()}),
                        {{"main", "unix:" + dir / "main.sock"}});
  EXPECT_EQ(tally(culvert, 4), (Tally{{"a", 4}}));
}

}  // namespace
}  // namespace culvert::test
