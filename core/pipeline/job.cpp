#include "core/pipeline/job.h"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <ctime>
#include <mutex>
#include <string>

#include "core/base/cpu_clock.h"

namespace culvert {
namespace {

constexpr int kJobNiceness = 10;

std::atomic<size_t> job_threads = 0;

// A place among Job::most_threads().
struct JobSlot {
  void operator()(std::atomic<size_t>* count) const { --*count; }
};

// Of the job that runs on this thread.
constinit thread_local const std::atomic<Duration>* own_job_limit = nullptr;

}  // namespace

struct Job::Shared {
  void run() {
    pthread_setname_np(pthread_self(), "search");
    thread_id = gettid();
    own_job_limit = &limit;
    try {
      const CpuClock::Ticker ticker;
      work->run(input);
    } catch (const std::exception&) {
      error = std::current_exception();
    }
    const std::lock_guard lock(mutex);
    used = CpuClock::exact();
    state = should_stop() ? State::overrun : State::done;
    ended.notify_one();
  }

  std::unique_ptr<Work> work;
  std::string input;
  std::atomic<Duration> limit;  // zero once it is given up
  std::atomic<pid_t> thread_id = 0;
  std::exception_ptr error;

  std::mutex mutex;  // while it is held and the state is `running`, the thread exists
  std::condition_variable ended;
  State state = State::queued;
  Duration used{};
};

size_t Job::most_threads() {
  static const size_t kMost = std::max(2 * std::thread::hardware_concurrency(), 4U);
  return kMost;
}

bool Job::should_stop() {
  return own_job_limit != nullptr && CpuClock::now() >= own_job_limit->load(std::memory_order_relaxed);
}

Job::Job(std::unique_ptr<Work> work, Bytes input, Duration limit) : shared_(std::make_shared<Shared>()) {
  shared_->work = std::move(work);
  shared_->input = input;
  shared_->limit = limit;
  charge_.set(input.size());
}

Job::~Job() {
  if (!thread_.joinable()) return;
  shared_->limit = Duration::zero();
  lower_priority();
  thread_.detach();
}

bool Job::start() {
  const bool has_room = ++job_threads <= most_threads();
  std::unique_ptr<std::atomic<size_t>, JobSlot> slot(&job_threads);
  if (!has_room) return false;
  thread_ = std::thread([shared = shared_, slot = std::move(slot)] { shared->run(); });
  shared_->state = State::running;
  return true;
}

Job::State Job::wait(Duration patience) {
  std::unique_lock lock(shared_->mutex);
  if (shared_->state == State::queued && !start()) return State::queued;
  if (patience > Duration::zero()) {
    const Duration before = time_used();
    shared_->ended.wait_for(lock, patience, [this] { return shared_->state != State::running; });
    CpuClock::advance(time_used() - before);
  }
  return shared_->state == State::running && time_used() >= shared_->limit.load() ? State::overrun : shared_->state;
}

Duration Job::time_used() {
  if (shared_->state != State::running) return shared_->used;
  clockid_t clock{};
  pthread_getcpuclockid(thread_.native_handle(), &clock);
  return CpuClock::exact(clock);
}

// A sandbox may refuse this, which only makes the workers share a CPU with it.
void Job::lower_priority() {
  const std::lock_guard lock(shared_->mutex);
  const auto thread = static_cast<id_t>(shared_->thread_id);
  if (is_lowered_ || shared_->state != State::running || thread == 0) return;
  is_lowered_ = true;
  setpriority(PRIO_PROCESS, thread, getpriority(PRIO_PROCESS, thread) + kJobNiceness);
}

Job::Work& Job::finished_work() {
  if (shared_->error) std::rethrow_exception(shared_->error);
  return *shared_->work;
}

}  // namespace culvert
