#include "core/runtime/worker_group.h"

#include <sched.h>

#include <algorithm>
#include <future>

#include "core/runtime/worker.h"

namespace culvert {

WorkerGroup::WorkerGroup(boost::asio::io_context& boss, const WorkerPlan& plan, int lease_file)
    : Coordinator(plan.cpus.size(), lease_file), boss_(boss) {
  for (const std::optional<int> cpu : plan.cpus)
    workers_.push_back(std::make_unique<Worker>(workers_.size(), cpu, *this));
  // The boss shares a CPU with some worker. If it cuts in for every client, each costs two switches of thread; if it
  // waits for that worker to pause, a busy one gets its clients in batches.
  const sched_param priority{};
  if (sched_getscheduler(0) == SCHED_OTHER) sched_setscheduler(0, SCHED_BATCH, &priority);
}

// One that still runs may post to another, so all stop before any is destroyed.
WorkerGroup::~WorkerGroup() {
  for (const auto& worker : workers_) worker->stop();
}

std::optional<int> WorkerGroup::cpu_of(size_t worker) const { return workers_[worker]->cpu(); }

void WorkerGroup::on(size_t worker, const std::function<void(Proxy&)>& task) {
  std::packaged_task<void(Proxy&)> packaged(std::cref(task));
  std::future<void> done = packaged.get_future();
  workers_[worker]->post(std::move(packaged));
  done.get();
}

void WorkerGroup::each(const std::function<void(Proxy&)>& task) {
  for (size_t worker = 0; worker < worker_count; ++worker) on(worker, task);
}

size_t WorkerGroup::count_connections(const std::function<size_t(Proxy&)>& count) {
  const size_t landed = landings_;
  size_t sum = 0;
  each([&](Proxy& proxy) { sum += count(proxy); });
  return sum + departures_ - landed;
}

void WorkerGroup::deal(std::vector<AcceptedSocket>& accepted) {
  for (size_t first = 0; first < std::min(accepted.size(), worker_count); ++first) {
    std::vector<AcceptedSocket> batch;
    batch.reserve(accepted.size() / worker_count + 1);
    for (size_t at = first; at < accepted.size(); at += worker_count) batch.push_back(std::move(accepted[at]));
    workers_[(next_worker_ + first) % worker_count]->post([batch = std::move(batch)](Proxy& proxy) mutable {
      for (AcceptedSocket& socket : batch) proxy.accept(std::move(socket));
    });
  }
  next_worker_ += accepted.size();
  accepted.clear();
}

void WorkerGroup::adopt(size_t worker, MigrationBatch batch, std::shared_ptr<const Frontends> frontends) {
  ++departures_;
  workers_[worker]->post([this, batch = std::move(batch), frontends = std::move(frontends)](Proxy& proxy) mutable {
    ++landings_;
    proxy.adopt(std::move(batch), *frontends);
  });
}

void WorkerGroup::relocate(size_t worker, MigrationBatch batch) {
  adopt(worker, std::move(batch), std::make_shared<Frontends>());
}

void WorkerGroup::post_to_boss(std::function<void()> task) {
  boost::asio::post(boss_, [alive = std::weak_ptr(alive_), task = std::move(task)] {
    if (!alive.expired()) task();
  });
}

void WorkerGroup::servers_changed() {
  if (review_is_due_.exchange(true)) return;
  post_to_boss([this] {
    review_is_due_ = false;
    each(&Proxy::review);
  });
}

void WorkerGroup::memory_exceeded() {
  if (shedding_is_due_.exchange(true)) return;
  post_to_boss([this] {
    shedding_is_due_ = false;
    shed();
  });
}

void WorkerGroup::shed() {
  std::vector<std::pair<size_t, size_t>> holders;  // bytes and worker
  each([&holders](Proxy& proxy) {
    for (const size_t bytes : proxy.holdings()) holders.emplace_back(bytes, proxy.worker());
  });
  int64_t excess = buffered - memory_limit;
  if (excess <= 0) return;
  // Finding the largest takes a look at every connection, so make some room while at it.
  excess += memory_limit / 32;
  std::ranges::sort(holders, std::greater());
  std::vector<size_t> victims(worker_count);
  for (auto holder = holders.begin(); holder != holders.end() && excess > 0; ++holder) {
    excess -= static_cast<int64_t>(holder->first);
    ++victims[holder->second];
  }
  each([&victims](Proxy& proxy) { proxy.shed(victims[proxy.worker()]); });
}

}  // namespace culvert
