#include "core/pipeline/state.h"

namespace culvert {

PipelineState::PipelineState(const PipelineRecord& record)
    : ScanState(record), offset(record.offset), hold(record.hold), held_message(record.held_message) {
  for (const std::string& saved : record.stages) stages.push_back({.saved = saved});
}

PipelineRecord PipelineState::save() const {
  PipelineRecord record{*this, offset, hold, std::string(held_message.view())};
  for (const StageStateSlot& slot : stages) record.stages.push_back(slot.live ? slot.live->save() : slot.saved);
  return record;
}

}  // namespace culvert
