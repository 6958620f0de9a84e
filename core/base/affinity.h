#pragma once

#include <pthread.h>

#include <vector>

namespace culvert {

// The CPUs that this thread may run on.
std::vector<int> allowed_cpus();
// Binds the thread to one CPU. Returns 0 or an errno.
int pin_thread(pthread_t thread, int cpu);
// Lets the thread run wherever the main thread may, which is never pinned.
void unpin_thread(pthread_t thread);

}  // namespace culvert
