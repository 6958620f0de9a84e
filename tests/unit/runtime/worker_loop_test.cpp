#include "core/runtime/worker_loop.h"

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <array>
#include <future>
#include <thread>

#include "tests/support/socket.h"

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define CULVERT_COUNTS_ALLOCATIONS
#endif

namespace {
thread_local size_t allocations = 0;
}

#ifdef CULVERT_COUNTS_ALLOCATIONS
// Asio takes its memory from aligned_alloc, so counting operator new would miss it.
extern "C" {
void* __libc_malloc(size_t size);
void* __libc_memalign(size_t alignment, size_t size);

void* malloc(size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}

void* aligned_alloc(size_t alignment, size_t size) noexcept {
  ++allocations;
  return __libc_memalign(alignment, size);
}
}
#endif

namespace culvert {
namespace {

class Call final : public Task {
 public:
  explicit Call(std::function<void()> work) : work_(std::move(work)) {}
  void run() override { work_(); }
  void recover(const std::exception& /*error*/) override {}

 private:
  std::function<void()> work_;
};

// A running loop that echoes on one socket.
class WorkerLoopTest : public testing::Test {
 protected:
  WorkerLoopTest() {
    std::array<int, 2> ends{};
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
    client_.emplace(Descriptor(ends[0]));
    socket_ = Descriptor(ends[1]);
    loop_.network().watch(socket_.get(), readiness_, false);
    thread_ = std::thread([this] { loop_.run([this] { loop_.scheduler().run_turn(); }); });
  }

  ~WorkerLoopTest() override {
    loop_.post([this] { loop_.stop(); });
    thread_.join();
  }

  template <class Function>
  auto on_loop(Function work) {
    std::packaged_task<decltype(work())()> task(work);
    auto result = task.get_future();
    loop_.post(std::move(task));
    return result.get();
  }

  void echo() {
    std::array<char, 64> bytes{};
    const ssize_t size = loop_.network().read(socket_.get(), bytes);
    allocations_seen_ = allocations;
    if (size > 0) loop_.network().write(socket_.get(), {bytes.data(), static_cast<size_t>(size)}, false);
  }

  void exchange(int messages) {
    for (int count = 0; count < messages; ++count) ASSERT_EQ(client_->ask("x\n"), "x\n");
  }

  void post_for_ever() {
    loop_.post([this] { post_for_ever(); });
  }

  WorkerLoop loop_;
  Call echoer_{[this] { echo(); }};
  Call spinner_{[this] { loop_.scheduler().wake(spinner_); }};
  Call ticker_{[this] {
    ++ticks_;
    loop_.scheduler().wake_at(ticker_, loop_.scheduler().now() + 70ms);
  }};
  std::atomic<int> ticks_ = 0;
  std::atomic<size_t> allocations_seen_ = 0;
  Readiness readiness_{.owner = &echoer_};
  Descriptor socket_;
  std::optional<test::Socket> client_;
  std::thread thread_;
};

TEST_F(WorkerLoopTest, HearsItsSocketsAfterPausesThatFollowBurstsOfAnySize) {
  for (const int burst : {1, 2000, 1, 1, 2000, 1}) {
    exchange(burst);
    test::let_pass(2 * WorkerLoop::kPollingTime);
  }
}

TEST_F(WorkerLoopTest, APostDoesNotWaitForPollingToEnd) {
  Duration shortest = kOff;
  for (int round = 0; round < 20; ++round) {
    const TimePoint start = Clock::now();
    exchange(1);
    on_loop([] {});
    shortest = std::min(shortest, Clock::now() - start);
  }
  EXPECT_LT(shortest, WorkerLoop::kPollingTime / 2);
}

TEST_F(WorkerLoopTest, EndlessPostsStarveNeitherSocketsNorDeadlines) {
  on_loop([this] { loop_.scheduler().wake(ticker_); });
  post_for_ever();
  exchange(100);
  EXPECT_TRUE(test::eventually([this] { return ticks_ >= 2; }));
}

TEST_F(WorkerLoopTest, EndlessTurnsDoNotStarvePosts) {
  on_loop([this] { loop_.scheduler().wake(spinner_); });
  for (int count = 0; count < 100; ++count) on_loop([] {});
}

TEST_F(WorkerLoopTest, AnEarlierDeadlineReplacesTheOneThatIsAwaited) {
  on_loop([this] { loop_.scheduler().wake_at(ticker_, loop_.scheduler().now() + 1h); });
  test::let_pass(test::kMoment);
  on_loop([this] { loop_.scheduler().wake_at(ticker_, loop_.scheduler().now() + 10ms); });
  EXPECT_TRUE(test::eventually([this] { return ticks_ >= 2; }));
}

TEST_F(WorkerLoopTest, GoesOnAfterATaskThrows) {
  loop_.post([] { throw std::runtime_error("on purpose"); });
  on_loop([] {});
  exchange(1);
}

TEST_F(WorkerLoopTest, SaysSinceWhenATaskHasWaited) {
  std::promise<void> started, released;
  loop_.post([&] {
    started.set_value();
    released.get_future().wait();
  });
  started.get_future().wait();
  const TimePoint before = Clock::now();
  loop_.post([] {});
  EXPECT_GE(loop_.waiting_since(), before);
  EXPECT_LE(loop_.waiting_since(), Clock::now());
  released.set_value();
  on_loop([] {});
  EXPECT_EQ(loop_.waiting_since(), kNever);
}

#ifdef CULVERT_COUNTS_ALLOCATIONS
TEST_F(WorkerLoopTest, AllocatesNothingForMessagesPausesOrDeadlines) {
  on_loop([this] { loop_.scheduler().wake(ticker_); });
  const auto traffic = [this] {
    for (const int burst : {1, 2000, 1, 1}) {
      test::let_pass(2 * WorkerLoop::kPollingTime);
      exchange(burst);
    }
    return allocations_seen_.load();
  };
  const size_t warm = traffic();
  EXPECT_GT(warm, 0);
  EXPECT_EQ(traffic(), warm);
}
#endif

}  // namespace
}  // namespace culvert
