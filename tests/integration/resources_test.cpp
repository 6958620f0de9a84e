#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "core/base/affinity.h"
#include "tests/support/harness.h"

namespace culvert::test {
namespace {

// Runs a script, and then the daemon, as root of new namespaces, where no change touches the machine.
Command in_namespaces(const std::string& which, const std::string& script) {
  return {"unshare", "--map-root-user", which, "sh", "-ec", script + "; exec \"$@\"", "sh"};
}

bool wrapper_works(Command wrapper) {
  wrapper.emplace_back("true");
  return run(wrapper).status == 0;
}

// A loop that spins takes tens of times more, even on a busy machine.
void expect_no_spin(const Culvert& culvert) {
  const Duration before = culvert.cpu_time();
  let_pass(600ms);
  EXPECT_LE(culvert.cpu_time() - before, 60ms);
}

TEST(Resources, IdleHalfClosedAndStalledConnectionsUseNoCpu) {
  Acceptor acceptor;
  const Culvert culvert(config_with({.servers = {acceptor.address()}}));
  std::vector<Socket> clients, servers;
  for (int count = 0; count < 4; ++count) {
    clients.push_back(culvert.connect());
    servers.push_back(acceptor.accept());
  }
  clients[1].finish();
  servers[2].finish();
  servers[3].fill(pattern(kMiB));
  clients[3].finish();
  expect_no_spin(culvert);
}

TEST(Resources, AStreamAtFullSpeedDoesNotStarveItsWorker) {
  const Server server([](Socket& socket) {
    if (socket.read_line() != "stream\n") return echo(socket);
    for (const std::string block = pattern(kMiB); socket.send(block);) continue;
  });
  const Culvert culvert(config_with({.servers = {server.address()}, .top = "workers: 1"}));
  Socket greedy = culvert.connect();
  greedy.send("stream\n");
  ASSERT_EQ(greedy.read(4 * kMiB).size(), 4 * kMiB);
  std::atomic<bool> done = false;
  const Background reader([&] {
    while (!done && !greedy.read_some().empty()) continue;
  });
  for (int ping = 0; ping < 20; ++ping) EXPECT_EQ(culvert.connect().ask("hello\nping\n"), "ping\n");
  done = true;
}

constexpr auto kLargeFrames = "[decode: {length_field: {length_bytes: 4}}, echo]";

TEST(Resources, FramesThatStallOneByteShortStayWithinTheMemoryLimit) {
  const Culvert culvert(config_with({.pipeline = kLargeFrames, .top = "memory_limit: 8MiB"}));
  Socket healthy = culvert.connect();
  const size_t before = culvert.resident_bytes();
  const std::string frame = prefixed(pattern(256 * kKiB), 4);
  std::vector<Socket> stalled;
  for (int count = 0; count < 500; ++count) {
    stalled.emplace_back(culvert.connect()).send(std::string_view(frame).substr(0, frame.size() - 1));
    ASSERT_EQ(healthy.ask(prefixed("ping\n", 4)), prefixed("ping\n", 4));
  }
  EXPECT_TRUE(eventually([&] { return std::stoul(culvert.status("/listeners/main/connections")) <= 33; }));
  EXPECT_EQ(culvert.close_reason(), "memory_limit");
  EXPECT_TRUE(!kMemoryIsMeasurable || culvert.resident_bytes() < before + 32 * kMiB) << culvert.resident_bytes();
}

TEST(Resources, ADeclaredLengthTakesNoMemory) {
  const Culvert culvert(config_with({.pipeline = kLargeFrames, .top = "memory_limit: 8MiB"}));
  const size_t before = culvert.resident_bytes();
  std::vector<Socket> stalled;
  for (int count = 0; count < 500; ++count) stalled.emplace_back(culvert.connect()).send(big_endian(15 * kMiB, 4));
  EXPECT_EQ(culvert.connect().ask(prefixed("ping\n", 4)), prefixed("ping\n", 4));
  EXPECT_TRUE(culvert.settles_at(500));
  EXPECT_TRUE(!kMemoryIsMeasurable || culvert.resident_bytes() < before + 8 * kMiB) << culvert.resident_bytes();
}

class FewDescriptors : public ModeTest {};
IN_EVERY_MODE(FewDescriptors);

TEST_P(FewDescriptors, MakeClientsWaitWithNoSpinAndNoBlameOnTheServer) {
  const Server server(answer_as("a"));
  Culvert culvert;
  culvert.configure(config_with({.servers = {server.address()}, .pipeline = pipeline()}));
  culvert.start({.wrapper = {"prlimit", "--nofile=64:64"}});
  Socket first = culvert.connect();
  ASSERT_EQ(who_answers(first), "a");

  std::vector<Socket> crowd;
  for (int count = 0; count < 100; ++count) crowd.emplace_back(culvert.connect()).send("x\n");
  EXPECT_EQ(crowd[0].read_line(), "a x\n");
  let_pass(kMoment);
  expect_no_spin(culvert);
  EXPECT_EQ(who_answers(first), "a");
  EXPECT_EQ(culvert.server("pool", server.address())["state"], "up");
  EXPECT_LT(lines_of(culvert.log()).size(), 20);

  crowd.erase(crowd.begin());
  for (Socket& client : crowd) {
    ASSERT_EQ(client.read_line(), "a x\n");
    client.close();
  }
}

TEST(Resources, WithNoDescriptorForAPipeBulkIsCopied) {
  if (!kMemoryIsMeasurable) GTEST_SKIP() << "the sanitizers need descriptors of their own";
  const Server server(echo);
  const Culvert culvert(config_with({.servers = {server.address()}}));
  Socket client = culvert.connect();
  ASSERT_EQ(client.ask("x\n"), "x\n");
  const pid_t engine = culvert.engine();
  rlimit usual{};
  ASSERT_EQ(::prlimit(engine, RLIMIT_NOFILE, nullptr, &usual), 0);
  const rlimit none{3, usual.rlim_max};
  ASSERT_EQ(::prlimit(engine, RLIMIT_NOFILE, &none, nullptr), 0);
  Socket waiting = culvert.connect();
  {
    const Background sender([&] { client.send(pattern(8 * kMiB)); });
    EXPECT_TRUE(client.read(8 * kMiB) == pattern(8 * kMiB));
  }
  expect_no_spin(culvert);
  ASSERT_EQ(::prlimit(engine, RLIMIT_NOFILE, &usual, nullptr), 0);
  EXPECT_EQ(waiting.ask("x\n"), "x\n");
  EXPECT_LT(lines_of(culvert.log()).size(), 10);
}

class MemoryLimit : public ModeTest {};
IN_EVERY_MODE(MemoryLimit);

TEST_P(MemoryLimit, ClosesTheClientThatHoldsMostAndNoOther) {
  const Server server(answer_as("a"));
  const Culvert culvert(
      config_with({.servers = {server.address()}, .pipeline = pipeline(), .top = "memory_limit: 4MiB"}));
  Socket modest = culvert.connect(), greedy = culvert.connect();
  modest.send(std::string(1000, 'x'));
  greedy.send(std::string(8 * kMiB, 'x'));
  EXPECT_EQ(greedy.wait_end(), End::reset);
  EXPECT_EQ(culvert.close_reason(), "memory_limit");
  EXPECT_EQ(modest.ask("\n").size(), 1003);
}

TEST(Resources, TheSoftDescriptorLimitIsRaised) {
  Culvert culvert;
  culvert.configure(config_with({.pipeline = "[echo]"}));
  culvert.start({.wrapper = {"prlimit", "--nofile=256:"}});
  rlimit limit{};
  ASSERT_EQ(::prlimit(culvert.engine(), RLIMIT_NOFILE, nullptr, &limit), 0);
  EXPECT_EQ(limit.rlim_cur, limit.rlim_max);
}

TEST(Resources, RunningOutOfLocalPortsIsNotTheServersFault) {
  const Command wrapper =
      in_namespaces("--net", "ip link set lo up; echo 40000 40003 >/proc/sys/net/ipv4/ip_local_port_range");
  if (!wrapper_works(wrapper)) GTEST_SKIP() << "this user cannot make a network namespace";
  Culvert culvert;
  culvert.configure(R"(
upstreams: {pool: {servers: [@inner]}}
listeners:
  main: {listen: '@main', pipeline: [forward: {to: pool}]}
  inner: {listen: @inner, pipeline: [echo]})",
                    {{"main", "unix:" + culvert.dir() / "main.sock"}});
  culvert.start({.wrapper = wrapper});
  std::vector<Socket> clients;
  for (int count = 0; count < 4; ++count) ASSERT_EQ(clients.emplace_back(culvert.connect()).ask("x\n"), "x\n");
  EXPECT_EQ(culvert.connect().ask("x\n"), "");
  EXPECT_EQ(culvert.close_reason(), "local_error");
  EXPECT_EQ(culvert.server("pool", culvert.address("inner"))["state"], "up");
  EXPECT_EQ(clients[0].ask("x\n"), "x\n");
}

constexpr auto kAutomaticWorkers = "workers: auto\npin_workers: auto";

TEST(Resources, ACpuQuotaMeansFewerWorkersThatAreNotPinned) {
  const Command wrapper =
      in_namespaces("--mount", "mount -t tmpfs none /sys/fs/cgroup; echo 50000 100000 >/sys/fs/cgroup/cpu.max");
  if (allowed_cpus().size() < 2 || !contains(read_file("/proc/self/cgroup"), "0::") || !wrapper_works(wrapper)) {
    GTEST_SKIP() << "this needs two CPUs, cgroup v2 and a mount namespace";
  }
  Culvert culvert;
  culvert.configure(config_with({.pipeline = "[echo]", .top = kAutomaticWorkers}));
  culvert.start({.wrapper = wrapper});
  EXPECT_EQ(culvert.status("/workers/0/cpu"), "null");
  EXPECT_EQ(culvert.status("/workers/1"), "");
  EXPECT_TRUE(culvert.logs("quota"));
}

TEST(Resources, WorkersFollowTheAffinityMaskAndArePinned) {
  const std::string cpu = std::to_string(::sched_getcpu());
  Culvert culvert;
  culvert.configure(config_with({.pipeline = "[echo]", .top = kAutomaticWorkers}));
  culvert.start({.wrapper = {"taskset", "--cpu-list", cpu}});
  EXPECT_EQ(culvert.status("/workers/0/cpu"), cpu);
  EXPECT_EQ(culvert.status("/workers/1"), "");
}

TEST(Resources, AWorkerLeavesACpuThatAnotherProgramKeepsBusy) {
  const std::vector<int> cpus = allowed_cpus();
  if (cpus.size() < 2 || read_file("/proc/self/schedstat").empty()) GTEST_SKIP() << "this needs two CPUs and schedstat";
  const Culvert culvert(config_with({.pipeline = "[echo]", .top = kAutomaticWorkers}));
  Socket client = culvert.connect();
  const std::jthread rival([&](const std::stop_token& stop) {
    pin_thread(pthread_self(), cpus[0]);
    while (!stop.stop_requested()) client.ask(std::string(32 * kKiB, 'x') + "\n");
  });
  const std::jthread hog([&](const std::stop_token& stop) {
    pin_thread(pthread_self(), cpus[0]);
    while (!stop.stop_requested()) continue;
  });
  EXPECT_TRUE(eventually([&] { return culvert.status("/workers/0/cpu") == "null"; }));
}

TEST(Resources, ClientsAreDealtEvenlyToWorkers) {
  const Culvert culvert(config_with({.pipeline = "[echo]", .top = "workers: 3"}));
  std::vector<Socket> clients;
  for (int count = 0; count < 12; ++count) ASSERT_EQ(clients.emplace_back(culvert.connect()).ask("x\n"), "x\n");
  for (const std::string worker : {"0", "1", "2"})
    EXPECT_EQ(culvert.status("/workers/" + worker + "/connections"), "4");
}

class LogPipe : public testing::Test {
 protected:
  LogPipe() {
    int ends[2];
    EXPECT_EQ(::pipe2(ends, O_CLOEXEC), 0);
    reader_ = Descriptor(ends[0]);
    const Descriptor writer(ends[1]);
    ::fcntl(writer.get(), F_SETPIPE_SZ, 4096);
    culvert_.configure(config_with({.pipeline = "[echo]"}));
    culvert_.start({.log_fd = writer.get()});
  }

  void pass_traffic() {
    for (int count = 0; count < 500; ++count) ASSERT_EQ(culvert_.connect().ask("x\n"), "x\n");
  }

  Descriptor reader_;
  Culvert culvert_;
};

TEST_F(LogPipe, ThatNobodyReadsHoldsUpNeitherTrafficNorTheStop) {
  pass_traffic();
  EXPECT_EQ(culvert_.stop(), 0);
}

TEST_F(LogPipe, WhoseReaderHasGoneLosesLinesAndCountsThem) {
  reader_ = {};
  pass_traffic();
  EXPECT_TRUE(eventually([&] { return std::stoi(culvert_.status("/lost_log_lines")) >= 500; }));
  EXPECT_EQ(culvert_.stop(), 0);
}

}  // namespace
}  // namespace culvert::test
