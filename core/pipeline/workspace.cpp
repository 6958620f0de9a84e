#include "core/pipeline/workspace.h"

namespace culvert {

Workspace::Workspace(size_t worker, uint64_t seed) : memory_(std::make_unique<Memory>()), worker_(worker) {
  memory_->message.random = {seed};
}
Workspace::~Workspace() = default;

void Workspace::trim() {
  constexpr size_t kMostKept = 4 * kMiB;
  if (capacity() <= kMostKept) return;
  const RandomSource random = memory_->message.random;
  memory_ = std::make_unique<Memory>();
  memory_->message.random = random;
}

size_t Workspace::capacity() const {
  const Memory& memory = *memory_;
  size_t bytes = memory.joined.capacity_in_bytes() + memory.first.capacity() + memory.replies.capacity() +
                 memory.keep_alives.capacity() + memory.message.capacity();
  for (const RunOutput& output : memory.others) bytes += output.capacity();
  return bytes;
}

}  // namespace culvert
