#include "tests/simulation/allocations.h"

#include <cstdlib>
#include <utility>

namespace culvert::sim {
namespace {

thread_local AllocationScope::Mode current_mode = AllocationScope::ignored;
thread_local size_t allocation_count = 0;

void note_allocation() { allocation_count += current_mode == AllocationScope::counted ? 1 : 0; }

}  // namespace

AllocationScope::AllocationScope(Mode mode) : outer_(std::exchange(current_mode, mode)) {}
AllocationScope::~AllocationScope() { current_mode = outer_; }

size_t counted_allocations() { return allocation_count; }

}  // namespace culvert::sim

extern "C" {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)

// A sanitizer has its own allocator, which calls this.
void __sanitizer_malloc_hook(const volatile void* /*memory*/, size_t /*size*/) { culvert::sim::note_allocation(); }

#else

// These replace glibc's for the whole process. `operator new` calls them too.
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* memory, size_t size);
void* __libc_memalign(size_t alignment, size_t size);

void* malloc(size_t size) noexcept {
  culvert::sim::note_allocation();
  return __libc_malloc(size);
}

void* calloc(size_t count, size_t size) noexcept {
  culvert::sim::note_allocation();
  return __libc_calloc(count, size);
}

void* realloc(void* memory, size_t size) noexcept {
  culvert::sim::note_allocation();
  return __libc_realloc(memory, size);
}

void* aligned_alloc(size_t alignment, size_t size) noexcept {
  culvert::sim::note_allocation();
  return __libc_memalign(alignment, size);
}

#endif
}
