#include "core/pipeline/workspace.h"

namespace culvert {

Workspace::Workspace(size_t worker, uint64_t seed)
    : memory_(std::make_unique<Memory>()), worker_(worker), random_state_(seed) {}
Workspace::~Workspace() = default;

void Workspace::trim() {
  constexpr size_t kMostKept = 4 * kMiB;
  if (capacity() > kMostKept) memory_ = std::make_unique<Memory>();
}

size_t Workspace::capacity() const {
  const Memory& memory = *memory_;
  size_t bytes = memory.joined.capacity_in_bytes() + memory.first.capacity() + memory.replies.capacity() +
                 memory.keep_alives.capacity() + memory.message.field.capacity();
  for (const std::string& draft : memory.message.drafts) bytes += draft.capacity();
  for (const RunOutput& output : memory.others) bytes += output.capacity();
  return bytes;
}

}  // namespace culvert
