#include "core/runtime/worker_snapshots.h"

#include <ctime>

namespace culvert {
namespace {

Duration thread_cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

template <class Reports, class Counters>
void add_by_name(Reports& reports, const std::map<std::string, Counters>& counters) {
  for (auto& report : reports) {
    if (const auto found = counters.find(report.name); found != counters.end()) report.counters += found->second;
  }
}

}  // namespace

void WorkerSnapshots::request(Subjects subjects) {
  const auto publish = [this, shared = std::make_shared<const Subjects>(std::move(subjects))](Proxy& proxy) {
    const size_t worker = proxy.worker();
    auto snapshot = std::make_shared<Snapshot>(Snapshot{proxy.connection_count(), thread_cpu_time()});
    for (const auto& listener : shared->listeners) {
      if (const auto* part = listener->stats().if_used(worker)) snapshot->listeners[listener->name()] = part->counters;
    }
    for (const auto& upstream : shared->upstreams) {
      if (const auto* counters = upstream->counters_if_used(worker)) snapshot->upstreams[upstream->name] = *counters;
    }
    const std::lock_guard lock(latest_[worker].mutex);
    latest_[worker].snapshot = std::move(snapshot);
  };
  for (size_t worker = 0; worker < workers_.worker_count; ++worker) {
    if (!workers_.is_stalled(worker)) workers_.post(worker, publish);
  }
}

void WorkerSnapshots::add_to(Report& report) const {
  for (size_t worker = 0; worker < latest_.size(); ++worker) {
    std::unique_lock lock(latest_[worker].mutex);
    const std::shared_ptr<const Snapshot> snapshot = latest_[worker].snapshot;
    lock.unlock();
    report.workers.push_back({workers_.cpu_of(worker), snapshot->connections, snapshot->cpu_time});
    add_by_name(report.listeners, snapshot->listeners);
    add_by_name(report.upstreams, snapshot->upstreams);
  }
}

}  // namespace culvert
