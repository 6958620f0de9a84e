#include "core/runtime/boss.h"

#include <pthread.h>
#include <sched.h>

#include <boost/asio/executor_work_guard.hpp>

#include "core/base/text.h"

namespace culvert {
namespace {

// The boss shares a CPU with some worker. If it cuts in for every client, each costs two switches of thread; if it
// waits for that worker to pause, a busy one gets its clients in batches.
void ask_for_batch_scheduling() {
  const sched_param priority{};
  if (sched_getscheduler(0) == SCHED_OTHER && sched_setscheduler(0, SCHED_BATCH, &priority) != 0) {
    log::warn("cannot give the boss thread SCHED_BATCH, so new connections cost more CPU: {}", error_text(errno));
  }
}

}  // namespace

Boss::Boss(boost::asio::io_context& control, WorkerGroup& workers, DescriptorBudget& budget, uint64_t next_id)
    : acceptor_(io_, workers, budget, next_id), thread_([this, &control] { run(control); }) {
  pthread_setname_np(thread_.native_handle(), "boss");
}

void Boss::stop() {
  io_.stop();
  if (thread_.joinable()) thread_.join();
}

void Boss::run(boost::asio::io_context& control) {
  ask_for_batch_scheduling();
  const auto work = boost::asio::make_work_guard(io_);
  while (!io_.stopped()) {
    try {
      io_.run();
    } catch (const std::exception&) {
      boost::asio::post(control, [error = std::current_exception()] { std::rethrow_exception(error); });
    }
  }
}

}  // namespace culvert
