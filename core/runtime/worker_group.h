#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "core/runtime/machine.h"
#include "core/runtime/proxy.h"

namespace boost::asio {
class io_context;
}

namespace culvert {

class Worker;

// The workers, and what takes more than one of them. For the boss's thread, but for what a Coordinator offers.
class WorkerGroup final : public Coordinator {
 public:
  WorkerGroup(boost::asio::io_context& boss, const WorkerPlan& plan, int lease_file);
  ~WorkerGroup() override;

  std::optional<int> cpu_of(size_t worker) const;

  // These wait until `task` has run, and rethrow what it throws. One worker runs it at a time.
  void on(size_t worker, const std::function<void(Proxy&)>& task);
  void each(const std::function<void(Proxy&)>& task);
  // Connections that go from one worker to another meanwhile count too, perhaps twice.
  size_t count_connections(const std::function<size_t(Proxy&)>& count);

  void deal(std::vector<AcceptedSocket>& accepted);  // round-robin, one batch for each worker
  void adopt(size_t worker, MigrationBatch batch, std::shared_ptr<const Frontends> frontends);

  // From any thread. It does not run once the group is gone.
  void post_to_boss(std::function<void()> task);

  void servers_changed() override;
  void memory_exceeded() override;
  void relocate(size_t worker, MigrationBatch batch) override;

 private:
  void shed();

  boost::asio::io_context& boss_;
  std::shared_ptr<const bool> alive_ = std::make_shared<bool>();
  std::atomic<bool> review_is_due_ = false;
  std::atomic<bool> shedding_is_due_ = false;
  std::atomic<size_t> departures_ = 0;
  std::atomic<size_t> landings_ = 0;
  size_t next_worker_ = 0;
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace culvert
