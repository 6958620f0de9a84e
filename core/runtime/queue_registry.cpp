#include "core/runtime/queue_registry.h"

#include <algorithm>

namespace culvert {
namespace {

bool is_same_file(const std::filesystem::path& one, const std::filesystem::path& other) {
  std::error_code missing;
  return one == other || std::filesystem::equivalent(one, other, missing);
}

}  // namespace

QueueRegistry::Leaving QueueRegistry::configure(const Spec& spec) {
  std::vector<Entry> next;
  std::vector<std::optional<queue::FileLock>> locks;
  for (const auto& upstream : spec.upstreams) {
    if (!upstream->queue) continue;
    const std::filesystem::path& path = upstream->queue->path;
    const auto has_file = [&path](const Entry& entry) { return is_same_file(entry.spec.path, path); };
    try {
      if (const auto other = std::ranges::find_if(next, has_file); other != next.end()) {
        throw std::runtime_error(fmt::format("upstream {} has the same file", other->upstream));
      }
      const auto kept = std::ranges::find_if(entries_, has_file);
      next.push_back({upstream->name, *upstream->queue, kept == entries_.end() ? nullptr : kept->queue});
      locks.push_back(next.back().queue ? std::nullopt : queue::FileLock::acquire(path, service_));
    } catch (const std::exception& error) {
      throw std::runtime_error(
          fmt::format("upstream {}: cannot use the queue {}: {}", upstream->name, path.native(), error.what()));
    }
  }
  for (size_t index = 0; is_holding_ && index < next.size(); ++index) {
    Entry& entry = next[index];
    if (!entry.queue) entry.queue = std::make_shared<queue::DiskQueue>(entry.spec, service_, std::move(locks[index]));
  }

  collect_losses();
  Leaving leaving;
  for (Entry& entry : std::exchange(entries_, std::move(next))) {
    if (!entry.queue) continue;
    if (const auto kept = std::ranges::find(entries_, entry.queue, &Entry::queue); kept != entries_.end()) {
      entry.queue->set_max_size(kept->spec.max_size);
    } else {
      leaving.push_back(entry.queue);
      leaving_.push_back(std::move(entry));
    }
  }
  return leaving;
}

bool QueueRegistry::open() {
  if (std::exchange(is_holding_, true)) return false;
  for (Entry& entry : entries_) entry.queue = std::make_shared<queue::DiskQueue>(entry.spec, service_);
  return true;
}

QueueRegistry::Leaving QueueRegistry::give_up() {
  Leaving leaving;
  if (!std::exchange(is_holding_, false)) return leaving;
  for (const Entry& entry : entries_) {
    leaving.push_back(entry.queue);
    leaving_.push_back(entry);
  }
  return leaving;
}

QueueStores QueueRegistry::stores() const {
  QueueStores stores;
  if (!is_holding_) return stores;
  for (const Entry& entry : entries_) stores[entry.upstream] = entry.queue;
  return stores;
}

void QueueRegistry::wait_for_leaving(TimePoint deadline) {
  for (const Entry& entry : leaving_) entry.queue->wait_until_closed(deadline);
}

uint64_t QueueRegistry::close() {
  for (const auto& queue : give_up()) queue->close_soon(queue::DiskQueue::Closing::for_now);  // all at once
  uint64_t unwritten = 0;
  for (const Entry& entry : leaving_) unwritten += entry.queue->close();
  return unwritten;
}

void QueueRegistry::collect_losses() {
  const auto collect = [this](const Entry& entry) {
    const uint64_t lost = entry.queue->take_lost();
    if (lost > 0) lost_[entry.upstream].add_lost(LossReason::disk_queue, lost, entry.queue->last_lost_at());
  };
  for (const Entry& entry : entries_) {
    if (entry.queue) collect(entry);
  }
  std::erase_if(leaving_, [&collect](const Entry& entry) {
    const bool is_closed = entry.queue->wait_until_closed({});
    collect(entry);
    return is_closed;
  });
}

void QueueRegistry::add_to(std::vector<UpstreamReport>& reports) {
  collect_losses();
  for (UpstreamReport& report : reports) {
    if (const auto lost = lost_.find(report.name); lost != lost_.end()) report.counters += lost->second;
    const auto entry = std::ranges::find(entries_, report.name, &Entry::upstream);
    if (entry != entries_.end() && entry->queue) report.queued = entry->queue->messages();
  }
}

}  // namespace culvert
