#include "core/pipeline/state.h"

namespace culvert {
namespace {

class SavedState final : public StageState {
 public:
  explicit SavedState(Bytes saved) : saved_(saved) { charge_.set(saved.size()); }

  std::string save() const override { return saved_; }
  size_t held() const override { return charge_.bytes(); }

 private:
  std::string saved_;
  MemoryCharge charge_;
};

}  // namespace

StageStateSlot::StageStateSlot(Bytes saved) : state_(saved.empty() ? nullptr : std::make_unique<SavedState>(saved)) {}

PipelineState::PipelineState(const PipelineRecord& record)
    : ScanState(record), offset(record.offset), hold(record.hold), held_message(record.held_message) {
  for (const std::string& saved : record.stages) stages.emplace_back(saved);
  if (record.agenda) agenda = std::make_unique<Agenda>(*record.agenda);
}

PipelineRecord PipelineState::save() const {
  PipelineRecord record{*this, offset, hold, std::string(held_message.view())};
  for (const StageStateSlot& slot : stages) record.stages.push_back(slot.save());
  if (agenda) record.agenda = agenda->record();
  return record;
}

size_t PipelineState::held() const {
  size_t bytes = held_message.capacity() + (agenda ? agenda->held() : 0) + (awaited_job() ? awaited_job()->held() : 0);
  for (const StageStateSlot& slot : stages) bytes += slot.held();
  return bytes;
}

}  // namespace culvert
