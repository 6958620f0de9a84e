#include "core/pipeline/job.h"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <ctime>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <system_error>
#include <thread>

#include "core/base/affinity.h"
#include "core/base/cpu_clock.h"

namespace culvert {
namespace {

constexpr int kJobNiceness = 10;
constexpr Duration kLongestJobPoll = 250ms;

std::atomic<size_t> most_job_threads = 4;
std::atomic<size_t> job_threads = 0;

// Of the job that runs on this thread.
constinit thread_local std::atomic<Duration>* own_job_limit = nullptr;
constinit thread_local Duration own_job_start{};

// A sandbox may refuse this, which only makes the workers share a CPU with it.
void lower_job_thread(pid_t thread) {
  setpriority(PRIO_PROCESS, static_cast<id_t>(thread),
              getpriority(PRIO_PROCESS, static_cast<id_t>(getpid())) + kJobNiceness);
}

}  // namespace

struct Job::Shared {
  void run();
  Duration time_used() const {
    if (state != State::running) return used;
    return began ? CpuClock::exact(clock) - *began : Duration();
  }

  std::unique_ptr<Work> work;
  std::string input;
  std::atomic<Duration> limit;  // zero once it is given up
  std::exception_ptr error;

  // The queue's mutex guards the rest. While it is held and the state is `running`, the thread exists.
  std::condition_variable ended;
  State state = State::queued;
  uint64_t number = 0;  // in the queue
  bool is_lowered = false;
  pid_t thread = 0;
  clockid_t clock{};
  std::optional<Duration> began;  // by that clock, once the work is prepared
  Duration used{};
};

// The jobs that wait for a thread. One that ends its job takes the oldest of them.
struct Job::Queue {
  // It is never destroyed, since a thread may outlive main().
  static Queue& instance() {
    static auto* const kQueue = new Queue;
    return *kQueue;
  }

  void serve(std::shared_ptr<Shared> job) {
    pthread_setname_np(pthread_self(), "search");
    for (; job; job = next_after(*job)) job->run();
  }

  std::shared_ptr<Shared> next_after(Shared& job) {
    const std::lock_guard lock(mutex);
    job.used = job.time_used();
    job.state = should_stop() ? State::overrun : State::done;
    job.ended.notify_one();
    own_job_limit = nullptr;
    if (waiting.empty() || job_threads > most_threads()) {
      --job_threads;
      return nullptr;
    }
    std::shared_ptr<Shared> next = std::move(waiting.extract(waiting.begin()).mapped());
    next->state = State::running;
    return next;
  }

  std::mutex mutex;
  std::map<uint64_t, std::shared_ptr<Shared>> waiting;
  uint64_t last_number = 0;
};

void Job::Shared::run() {
  std::mutex& mutex = Queue::instance().mutex;
  try {
    {
      const std::lock_guard lock(mutex);
      thread = gettid();
      pthread_getcpuclockid(pthread_self(), &clock);
      if (is_lowered) lower_job_thread(thread);
    }
    work->prepare();
    const CpuClock::Ticker ticker;
    own_job_limit = &limit;
    own_job_start = CpuClock::now();
    {
      const std::lock_guard lock(mutex);
      began = CpuClock::exact();
    }
    work->run(input);
  } catch (const std::exception&) {
    error = std::current_exception();
  }
}

void Job::set_cpus(size_t cpus) { most_job_threads = std::max<size_t>(2 * cpus, 4); }

size_t Job::most_threads() { return most_job_threads; }

bool Job::has_urgent_threads() { return job_threads < most_threads() + most_threads() / 2; }

bool Job::should_stop() {
  return own_job_limit != nullptr && CpuClock::now() - own_job_start >= own_job_limit->load(std::memory_order_relaxed);
}

void Job::extend(Duration more) {
  // If the exchange fails, the job has just been given up.
  if (Duration limit = *own_job_limit; limit > Duration::zero())
    own_job_limit->compare_exchange_strong(limit, limit + more);
}

Job::Job(std::unique_ptr<Work> work, Bytes input, Duration limit, Priority priority)
    : shared_(std::make_shared<Shared>()), priority_(priority) {
  shared_->work = std::move(work);
  shared_->input = input;
  shared_->limit = limit;
  charge_.set(input.size());
}

Job::~Job() {
  shared_->limit = Duration::zero();
  lower_priority();
  Queue& queue = Queue::instance();
  const std::lock_guard lock(queue.mutex);
  queue.waiting.erase(shared_->number);
}

bool Job::start(Queue& queue) {
  if (job_threads >= most_threads() * (priority_ == Priority::urgent ? 2 : 1)) return false;
  try {
    std::thread thread(&Queue::serve, &queue, shared_);
    unpin_thread(thread.native_handle());  // it has inherited the one CPU of a pinned worker
    thread.detach();
  } catch (const std::system_error&) {
    return false;  // as under TasksMax; a later wait() tries again
  }
  ++job_threads;
  shared_->state = State::running;
  queue.waiting.erase(shared_->number);
  return true;
}

Job::State Job::wait(Duration patience) {
  Queue& queue = Queue::instance();
  std::unique_lock lock(queue.mutex);
  Shared& job = *shared_;
  if (job.state == State::queued && !start(queue)) {
    if (job.number == 0 && priority_ == Priority::normal) {
      queue.waiting.emplace(job.number = ++queue.last_number, shared_);
    }
    return State::queued;
  }
  if (patience > Duration::zero()) {
    const Duration before = job.time_used();
    job.ended.wait_for(lock, patience, [&job] { return job.state != State::running; });
    CpuClock::advance(job.time_used() - before);
  }
  return job.state == State::running && job.time_used() >= job.limit.load() ? State::overrun : job.state;
}

Duration Job::limit() const { return shared_->limit; }

Duration Job::next_poll() { return std::exchange(poll_, std::min(poll_ + poll_ / 8, kLongestJobPoll)); }

void Job::lower_priority() {
  const std::lock_guard lock(Queue::instance().mutex);
  if (std::exchange(shared_->is_lowered, true)) return;
  if (shared_->state == State::running && shared_->thread != 0) lower_job_thread(shared_->thread);
}

Job::Work& Job::finished_work() {
  if (shared_->error) std::rethrow_exception(shared_->error);
  return *shared_->work;
}

}  // namespace culvert
