// The daemon under a stand-in for systemd.
#include <sys/socket.h>
#include <sys/un.h>

#include <future>

#include "tests/support/harness.h"
#include "tests/support/threads.h"

namespace culvert::test {
namespace {

constexpr const char* kNotifyingConfig = "listeners: {main: {listen: @main, pipeline: [echo]}}";

class Notify : public testing::Test {
 protected:
  void start(const std::string& variable = "UNUSED=") {
    const std::string path = culvert_.dir() / "notify";
    sockaddr_un address{.sun_family = AF_UNIX};
    path.copy(address.sun_path, sizeof address.sun_path - 1);
    ASSERT_EQ(bind(socket_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
    culvert_.configure(kNotifyingConfig);
    culvert_.start({.wrapper = {"env", "NOTIFY_SOCKET=" + path, variable}});
  }

  // Passes over other states.
  bool hears(const std::string& part, Duration patience = kPatience) {
    return eventually(
        [&] {
          std::string state(4096, '\0');
          while (recv(socket_.get(), state.data(), state.size(), 0) > 0) {
            if (contains(state, part)) return true;
          }
          return false;
        },
        patience);
  }

  Descriptor socket_{socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  Culvert culvert_;
};

TEST_F(Notify, TellsOfReadinessAFailedReloadAndTheStop) {
  start();
  EXPECT_TRUE(hears("READY=1\nSTATUS=Serving 1 listener"));
  culvert_.configure("listeners: 7");
  culvert_.command({"reload"});
  EXPECT_TRUE(hears("the last reload failed"));
  culvert_.configure(kNotifyingConfig);
  culvert_.must({"upgrade"});
  EXPECT_TRUE(hears("READY=1"));
  EXPECT_EQ(culvert_.stop(), 0);
  EXPECT_TRUE(hears("STOPPING=1"));
}

TEST_F(Notify, TheWatchdogIsFedThroughAnUpgradeButNotPastAStuckThread) {
  start("WATCHDOG_USEC=150000");
  EXPECT_TRUE(hears("WATCHDOG=1"));
  culvert_.must({"upgrade"});
  const pid_t engine = culvert_.engine();
  hears("nothing: this empties the queue", 0s);
  EXPECT_TRUE(hears("WATCHDOG=1"));

  for (const char* name : {"worker-0", "worker-1", "boss", "culvert"}) {
    {
      const StuckThread stuck(engine, name);
      if (!stuck) GTEST_SKIP() << "ptrace is not allowed here";
      EXPECT_TRUE(eventually([&] { return !hears("WATCHDOG=1", 500ms); })) << name;
    }
    EXPECT_TRUE(hears("WATCHDOG=1")) << name;
  }
}

TEST(Journal, LinesBeginWithTheirPriority) {
  Culvert culvert;
  culvert.configure(std::string(kNotifyingConfig) + "\nlog: {format: text}");
  culvert.start({.wrapper = {"sh", "-c", R"sh(exec env JOURNAL_STREAM=$(stat -Lc %d:%i /proc/$$/fd/2) "$@")sh", "sh"}});
  EXPECT_TRUE(culvert.logs("<6>listener main: listening"));
  culvert.configure("listeners: 7");
  culvert.command({"reload"});
  EXPECT_TRUE(culvert.logs("\n<3>reload failed"));
}

// Like systemd, it holds the socket for as long as the service runs: here in a child that waits for its parent.
constexpr const char* kActivator = R"(
import os, select, socket, sys
listening = socket.create_server(("127.0.0.1", int(sys.argv[1])))
service = os.getpid()
if os.fork() == 0:
    select.select([os.pidfd_open(service)], [], [])
    os._exit(0)
if "AWAIT_CLIENT" in os.environ:
    select.select([listening], [], [])
os.dup2(listening.fileno(), 3)
os.set_inheritable(3, True)
os.execve(sys.argv[2], sys.argv[2:], {**os.environ, "LISTEN_FDS": "1", "LISTEN_PID": str(service)})
)";

TEST(SocketActivation, ServesOneAddressOfAList) {
  Culvert culvert;
  culvert.configure("listeners: {main: {listen: [@own, @main], pipeline: [echo]}}");
  culvert.start({.wrapper = {"python3", "-c", kActivator, port_of(culvert.address())}});
  for (const char* command : {"reload", "upgrade"}) {
    culvert.must({command});
    for (const char* name : {"own", "main"}) EXPECT_EQ(culvert.connect(name).ask("x\n"), "x\n");
  }
  EXPECT_EQ(occurrences(culvert.log(), "which no listener has"), 0);
}

TEST(SocketActivation, LastsThroughReloadsAndUpgradesEvenWhileUnused) {
  Culvert culvert;
  culvert.configure(kNotifyingConfig);
  culvert.start({.wrapper = {"python3", "-c", kActivator, port_of(culvert.address())}});
  EXPECT_EQ(culvert.connect().ask("one\n"), "one\n");
  culvert.must({"upgrade"});
  EXPECT_EQ(culvert.connect().ask("two\n"), "two\n");

  culvert.reload("listeners: {other: {listen: @other, pipeline: [echo]}}");
  culvert.must({"upgrade"});
  EXPECT_TRUE(culvert.logs("which no listener has"));
  Socket waiting = culvert.connect();
  culvert.reload(kNotifyingConfig);
  EXPECT_EQ(waiting.ask("three\n"), "three\n");
}

TEST(SocketActivation, TheClientThatStartsTheServiceGetsKeepAlive) {
  Culvert culvert;
  culvert.configure(kNotifyingConfig);
  auto connecting = std::async(std::launch::async, [address = culvert.address()] {
    std::optional<Socket> client;
    EXPECT_TRUE(eventually([&] { return (client = try_connect(address)).has_value(); }));
    return client;
  });
  culvert.start({.wrapper = {"env", "AWAIT_CLIENT=", "python3", "-c", kActivator, port_of(culvert.address())}});
  std::optional<Socket> client = connecting.get();
  ASSERT_TRUE(client);
  EXPECT_EQ(client->ask("one\n"), "one\n");
  EXPECT_TRUE(eventually([&] {
    return contains(run({"ss", "-Htno", "src", culvert.address(), "dst", client->local_address()}).out, "keepalive");
  }));
}

}  // namespace
}  // namespace culvert::test
