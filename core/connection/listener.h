#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "core/base/ip.h"
#include "core/net/descriptor_budget.h"
#include "core/pipeline/stage.h"
#include "core/stats/listener_stats.h"
#include "core/stats/route_stats.h"

namespace culvert {

// What is known of a listener, by name. Shared by all threads, and kept through reloads.
class Listener {
 public:
  Listener(std::string name, size_t workers, std::shared_ptr<DescriptorBudget> budget);

  const std::string& name() const { return name_; }
  DescriptorBudget& budget() const { return *budget_; }
  size_t connections() const { return connections_; }

  std::atomic<size_t> stale = 0;  // of its connections, those that cannot follow the current configuration

  ListenerStats& stats() { return stats_; }
  StepLedger& steps() { return steps_; }  // for the control thread

  // Counts a connection from `client`, unless it has `limit` already.
  bool admit(const IpAddress& client, size_t limit);
  void dismiss(const IpAddress& client);

  // The rate limit at this place in the listener's pipelines. For the control thread.
  std::shared_ptr<SharedBucket> bucket(const std::string& place);
  void forget_unused_buckets();

 private:
  friend class Admission;

  std::string name_;
  std::shared_ptr<DescriptorBudget> budget_;
  std::atomic<size_t> connections_ = 0;
  ListenerStats stats_;
  StepLedger steps_;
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
  // For a client that came before its listener had a limit.
  void count(const IpAddress& client) { admit(client, SIZE_MAX); }
  void reserve(uint8_t descriptors);  // at least so many, even past the limit

 private:
  std::shared_ptr<Listener> listener_;
  std::unique_ptr<IpAddress> admitted_;
  uint8_t descriptors_ = 0;
};

}  // namespace culvert
