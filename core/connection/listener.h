#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/base/ip.h"
#include "core/pipeline/pipeline.h"
#include "core/stats/counters.h"
#include "core/stats/tap.h"

namespace culvert {

// The descriptors that clients may take, over all listeners.
struct DescriptorBudget {
  std::atomic<size_t> descriptors = SIZE_MAX;
  std::atomic<size_t> in_use = 0;
  std::atomic<bool> awaited = false;  // the next connection to end calls `freed`, on its thread
  std::function<void()> freed{};

  void release(size_t count) {
    in_use -= count;
    if (awaited && awaited.exchange(false)) freed();
  }
  // Whether an open connection may take one more. The last eighth is kept for new clients.
  bool has_spare() const { return in_use < descriptors - descriptors / 8; }
};

// What is known of a listener, by name. Shared by all threads, and kept through reloads.
class Listener {
 public:
  // Only for its worker's thread.
  struct Share {
    ListenerCounters counters;
    std::vector<std::shared_ptr<Tap>> taps;
  };

  Listener(std::string name, size_t workers, std::shared_ptr<DescriptorBudget> capacity);

  const std::string& name() const { return name_; }
  DescriptorBudget& capacity() const { return *capacity_; }
  size_t connections() const { return connections_; }

  Share& share(size_t worker) {
    if (!shares_[worker]) shares_[worker] = std::make_unique<Share>();
    return *shares_[worker];
  }
  Share* share_if_used(size_t worker) { return shares_[worker].get(); }

  // Counts a connection from `client`, unless it has `limit` already.
  bool admit(const IpAddress& client, size_t limit);
  void dismiss(const IpAddress& client);

  // The rate limit at this place in the listener's pipelines. For the boss.
  std::shared_ptr<SharedBucket> bucket(const std::string& place);
  void forget_unused_buckets();

 private:
  friend class Admission;

  std::string name_;
  std::shared_ptr<DescriptorBudget> capacity_;
  std::atomic<size_t> connections_ = 0;
  std::vector<std::unique_ptr<Share>> shares_;
  std::map<std::string, std::weak_ptr<SharedBucket>> buckets_;
  std::mutex mutex_;
  std::map<IpAddress, size_t> clients_;
};

// A connection's place within the limits, from its accept to its end.
class Admission {
 public:
  Admission() = default;
  Admission(std::shared_ptr<Listener> listener, uint8_t descriptors);
  Admission(Admission&&) noexcept = default;
  Admission& operator=(Admission&& other) noexcept;
  ~Admission();

  explicit operator bool() const { return listener_ != nullptr; }
  Listener& listener() const { return *listener_; }

  bool admit(const IpAddress& client, size_t limit);

 private:
  std::shared_ptr<Listener> listener_;
  std::unique_ptr<IpAddress> admitted_;
  uint8_t descriptors_ = 0;
};

}  // namespace culvert
