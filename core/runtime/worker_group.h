#pragma once

#include <cassert>
#include <functional>
#include <future>
#include <memory>
#include <thread>
#include <vector>

#include "core/runtime/machine.h"
#include "core/runtime/proxy.h"

namespace culvert {

class Worker;

// The workers, and whatever takes more than one of them. The control thread owns it. Any thread may call a method that
// does not say otherwise. Each worker runs its tasks in the order of their posts.
class WorkerGroup final : public Coordinator {
 public:
  using Task = std::function<void(Proxy&)>;

  // How long the control thread waits for a worker.
  static constexpr Duration kAnswerTime = 500ms;

  WorkerGroup(const WorkerPlan& plan, int lease_file);
  ~WorkerGroup() override;

  // For the control thread. Joins the workers; later posts never run.
  void stop();
  std::optional<int> cpu_of(size_t worker) const;
  // Whether a task has been waiting for the worker for kAnswerTime.
  bool is_stalled(size_t worker) const;

  // These post and return. A broadcast task runs on all workers at once, so it must be safe to share.
  void post(size_t worker, Task task);
  void broadcast(Task task);
  // Calls `done`, on a worker's thread, once every worker has run all that was posted to it before.
  void when_caught_up(std::function<void()> done);

  // For the control thread. Waits until every worker has caught up or is stalled, and returns whether all caught up.
  bool wait_briefly();

  // These are for neither a worker nor the boss, since they wait for as long as it takes. They return what `task`
  // returns, for one worker or for each, and rethrow what it throws.
  template <class Function>
  auto ask(size_t worker, Function task) {
    return submit(worker, std::move(task)).get();
  }
  template <class Function>
  auto ask_all(Function task) {
    std::vector<decltype(submit(0, task))> answers(worker_count);
    for (size_t worker = 0; worker < worker_count; ++worker) answers[worker] = submit(worker, task);
    std::vector<decltype(ask(0, task))> results;
    results.reserve(worker_count);
    for (auto& answer : answers) results.push_back(answer.get());
    return results;
  }
  // Sums what ask_all() gives. Connections that go from one worker to another meanwhile count too, perhaps twice.
  size_t count_connections(const std::function<size_t(Proxy&)>& count);

  // For the boss. Empties `sockets` into the workers, round-robin, passing over one that is held up while others are
  // not.
  void deal(std::vector<AcceptedSocket>& sockets);
  // Has the worker continue these connections. `frontends` serve those that have no route yet.
  void adopt(size_t worker, MigrationBatch batch, std::shared_ptr<const Frontends> frontends);

  void servers_changed() override;
  void memory_exceeded() override;
  void relocate(size_t worker, MigrationBatch batch) override;
  void post(size_t worker, std::function<void()> task) override;

 private:
  template <class Function>
  auto submit(size_t worker, Function task) {
    assert(!is_worker_thread());
    using Result = std::invoke_result_t<Function, Proxy&>;
    const auto packaged = std::make_shared<std::packaged_task<Result(Proxy&)>>(std::move(task));
    std::future<Result> result = packaged->get_future();
    post(worker, [packaged](Proxy& proxy) { (*packaged)(proxy); });
    return result;
  }

  bool is_control_thread() const { return std::this_thread::get_id() == control_thread_; }
  bool is_worker_thread() const;
  size_t next_to_deal(TimePoint now);

  const std::thread::id control_thread_ = std::this_thread::get_id();
  std::vector<std::atomic<bool>> review_is_posted_;  // for each worker
  std::atomic<bool> is_shedding_ = false;
  std::atomic<size_t> batches_sent_ = 0;
  std::atomic<size_t> batches_adopted_ = 0;
  size_t next_worker_ = 0;                          // the boss's
  std::vector<std::vector<AcceptedSocket>> dealt_;  // the boss's: what it is about to post to each worker
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace culvert
