#include "core/runtime/worker_group.h"

#include <algorithm>
#include <numeric>

#include "core/runtime/worker.h"

namespace culvert {
namespace {

// A worker that has kept a task waiting for this long gets no new client.
constexpr Duration kLongestWaitForClients = 100ms;

}  // namespace

WorkerGroup::WorkerGroup(const WorkerPlan& plan, int lease_file)
    : Coordinator(plan.cpus.size(), lease_file), review_is_posted_(worker_count), dealt_(worker_count) {
  workers_.reserve(worker_count);
  for (const std::optional<int> cpu : plan.cpus) {
    workers_.push_back(std::make_unique<Worker>(workers_.size(), cpu, plan.leaves_busy_cpus, *this));
  }
}

// One that still runs may post to another, so all stop before any is destroyed.
WorkerGroup::~WorkerGroup() { stop(); }

void WorkerGroup::stop() {
  assert(is_control_thread());
  for (const auto& worker : workers_) worker->stop();
}

std::optional<int> WorkerGroup::cpu_of(size_t worker) const { return workers_[worker]->cpu(); }

bool WorkerGroup::is_stalled(size_t worker) const {
  return workers_[worker]->waiting_since() <= Clock::now() - kAnswerTime;
}

bool WorkerGroup::is_worker_thread() const { return std::ranges::any_of(workers_, &Worker::is_current_thread); }

void WorkerGroup::post(size_t worker, Task task) { workers_[worker]->post(std::move(task)); }

void WorkerGroup::broadcast(Task task) {
  const auto shared = std::make_shared<const Task>(std::move(task));
  for (const auto& worker : workers_) worker->post([shared](Proxy& proxy) { (*shared)(proxy); });
}

void WorkerGroup::when_caught_up(std::function<void()> done) {
  broadcast([left = std::make_shared<std::atomic<size_t>>(worker_count), done = std::move(done)](Proxy&) {
    if (--*left == 0) done();
  });
}

bool WorkerGroup::wait_briefly() {
  assert(is_control_thread());
  const TimePoint deadline = Clock::now() + kAnswerTime;
  std::vector<std::future<void>> answers(worker_count);
  for (size_t worker = 0; worker < worker_count; ++worker) {
    if (!is_stalled(worker)) answers[worker] = submit(worker, [](Proxy&) {});
  }
  const auto comes = [deadline](const std::future<void>& answer) {
    return answer.valid() && answer.wait_until(deadline) == std::future_status::ready;
  };
  return std::ranges::count_if(answers, comes) == std::ssize(answers);
}

size_t WorkerGroup::count_connections(const std::function<size_t(Proxy&)>& count) {
  const size_t adopted = batches_adopted_;
  const std::vector<size_t> counts = ask_all(count);
  return std::reduce(counts.begin(), counts.end()) + batches_sent_ - adopted;
}

void WorkerGroup::deal(std::vector<AcceptedSocket>& sockets) {
  assert(!is_control_thread() && !is_worker_thread());
  if (sockets.empty()) return;
  const TimePoint now = Clock::now();
  for (AcceptedSocket& socket : sockets) {
    const size_t worker = next_to_deal(now);
    dealt_[worker].reserve(sockets.size() / worker_count + 1);
    dealt_[worker].push_back(std::move(socket));
  }
  sockets.clear();
  for (size_t worker = 0; worker < worker_count; ++worker) {
    if (dealt_[worker].empty()) continue;
    workers_[worker]->post([batch = std::exchange(dealt_[worker], {})](Proxy& proxy) mutable {
      for (AcceptedSocket& socket : batch) proxy.accept(std::move(socket));
    });
  }
}

// If all are held up, the search comes round to the one whose turn it was.
size_t WorkerGroup::next_to_deal(TimePoint now) {
  for (size_t skipped = 0; skipped < worker_count; ++skipped, ++next_worker_) {
    if (workers_[next_worker_ % worker_count]->waiting_since() > now - kLongestWaitForClients) break;
  }
  return next_worker_++ % worker_count;
}

void WorkerGroup::adopt(size_t worker, MigrationBatch batch, std::shared_ptr<const Frontends> frontends) {
  ++batches_sent_;
  workers_[worker]->post([this, batch = std::move(batch), frontends = std::move(frontends)](Proxy& proxy) mutable {
    ++batches_adopted_;
    proxy.adopt(std::move(batch), *frontends);
  });
}

void WorkerGroup::relocate(size_t worker, MigrationBatch batch) {
  adopt(worker, std::move(batch), std::make_shared<Frontends>());
}

void WorkerGroup::post(size_t worker, std::function<void()> task) {
  workers_[worker]->post([task = std::move(task)](Proxy& /*proxy*/) { task(); });
}

// A review looks at every connection, so changes that come together share one.
void WorkerGroup::servers_changed() {
  for (size_t worker = 0; worker < worker_count; ++worker) {
    if (review_is_posted_[worker].exchange(true)) continue;
    workers_[worker]->post([this, worker](Proxy& proxy) {
      review_is_posted_[worker].exchange(false);  // unlike a store, it sees the changes of those who did not post
      proxy.review();
    });
  }
}

void WorkerGroup::memory_exceeded() {
  if (is_shedding_.exchange(true)) return;
  const auto holdings = std::make_shared<std::vector<std::vector<Holding>>>(worker_count);
  broadcast([holdings](Proxy& proxy) { (*holdings)[proxy.worker()] = proxy.holdings(); });
  when_caught_up([this, holdings] {
    broadcast([victims = pick_victims(*holdings)](Proxy& proxy) { proxy.shed(victims[proxy.worker()]); });
    when_caught_up([this] { is_shedding_ = false; });
  });
}

}  // namespace culvert
