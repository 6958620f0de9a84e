#include "core/pipeline/state.h"

namespace culvert {

PipelineState::PipelineState(const PipelineRecord& record)
    : ScanState(record), offset(record.offset), hold(record.hold), held_message(record.held_message) {
  for (const std::string& saved : record.stages) stages.push_back({.saved = saved});
  if (record.agenda) agenda = std::make_unique<Agenda>(*record.agenda);
}

PipelineRecord PipelineState::save() const {
  PipelineRecord record{*this, offset, hold, std::string(held_message.view())};
  for (const StageStateSlot& slot : stages) record.stages.push_back(slot.live ? slot.live->save() : slot.saved);
  if (agenda) record.agenda = agenda->record();
  return record;
}

size_t PipelineState::held() const {
  size_t bytes = held_message.capacity() + (agenda ? agenda->held() : 0);
  for (const StageStateSlot& slot : stages) bytes += slot.live ? slot.live->held() : 0;
  return bytes;
}

}  // namespace culvert
