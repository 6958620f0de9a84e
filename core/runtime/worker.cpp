#include "core/runtime/worker.h"

#include <pthread.h>

#include <system_error>

#include "core/base/cpu_clock.h"
#include "core/base/text.h"

namespace culvert {
namespace {

int pin(std::thread& thread, int cpu) {
  std::vector<cpu_set_t> mask(cpu / CPU_SETSIZE + 1);
  const size_t size = mask.size() * sizeof(cpu_set_t);
  CPU_SET_S(cpu, size, mask.data());
  return pthread_setaffinity_np(thread.native_handle(), size, mask.data());
}

}  // namespace

Worker::Worker(size_t index, std::optional<int> cpu, Coordinator& coordinator)
    : cpu_(cpu), thread_([this, index, &coordinator] { run(index, coordinator); }) {
  pthread_setname_np(thread_.native_handle(), fmt::format("worker-{}", index).c_str());
  if (const int error = cpu ? pin(thread_, *cpu) : 0) {
    log::warn("cannot pin worker {} to CPU {}: {}", index, *cpu, error_text(error));
    cpu_.reset();
  }
}

void Worker::stop() {
  assert(!is_current_thread());
  if (!thread_.joinable()) return;
  loop_.post([this] { loop_.stop(); });
  thread_.join();
}

void Worker::run(size_t index, Coordinator& coordinator) {
  std::optional<CpuClock::Ticker> ticker;
  try {
    ticker.emplace();
  } catch (const std::system_error& error) {
    log::warn("worker {}: {}, so one client can hold up the others", index, error.what());
  }
  Proxy proxy(index, loop_.scheduler(), loop_.network(), coordinator);
  proxy_ = &proxy;
  loop_.run([&proxy] { proxy.run_turn(); });
}

}  // namespace culvert
