#pragma once

#include <cstddef>

namespace culvert::sim {

// While it is the innermost scope of its thread, calls to malloc and its kin are counted, or are not.
class AllocationScope {
 public:
  enum Mode : bool { ignored, counted };

  explicit AllocationScope(Mode mode);
  AllocationScope(const AllocationScope&) = delete;
  ~AllocationScope();

 private:
  Mode outer_;
};

size_t counted_allocations();  // by this thread, so far

}  // namespace culvert::sim
