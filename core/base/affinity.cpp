#include "core/base/affinity.h"

#include <sched.h>
#include <unistd.h>

#include <array>

namespace culvert {
namespace {

using CpuMask = std::array<cpu_set_t, 8>;  // the kernel allows 8,192 CPUs

}  // namespace

std::vector<int> allowed_cpus() {
  CpuMask mask{};
  sched_getaffinity(0, sizeof mask, mask.data());
  std::vector<int> cpus;
  for (int cpu = 0; cpu < static_cast<int>(mask.size()) * CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.push_back(cpu);
  }
  return cpus;
}

int pin_thread(pthread_t thread, int cpu) {
  CpuMask mask{};
  CPU_SET_S(cpu, sizeof mask, mask.data());
  return pthread_setaffinity_np(thread, sizeof mask, mask.data());
}

void unpin_thread(pthread_t thread) {
  CpuMask mask{};
  if (sched_getaffinity(getpid(), sizeof mask, mask.data()) == 0)
    pthread_setaffinity_np(thread, sizeof mask, mask.data());
}

}  // namespace culvert
