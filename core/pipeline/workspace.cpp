#include "core/pipeline/workspace.h"

namespace culvert {

Workspace::Workspace() : memory_(std::make_unique<Memory>()) {}
Workspace::~Workspace() = default;

void Workspace::trim() {
  constexpr size_t kMostKept = 4 * kMiB;
  if (capacity() > kMostKept) memory_ = std::make_unique<Memory>();
}

size_t Workspace::capacity() const {
  const Memory& memory = *memory_;
  size_t bytes = memory.joined.capacity_in_bytes() + memory.out.capacity() + memory.keys.capacity_in_bytes() +
                 memory.answer.capacity();
  for (const Memory::StageSlot& slot : memory.slots) bytes += slot.scratch.capacity();
  for (const FrameWriter& mirror : memory.mirrors) bytes += mirror.capacity();
  return bytes;
}

}  // namespace culvert
