#include "core/pipeline/stages/restore.h"

#include <boost/unordered/unordered_flat_map.hpp>
#include <sstream>

namespace culvert {
namespace {

// What the unanswered requests had, by their ids. Both are numbers, and an id has few enough values to bound this.
class Originals final : public StageState {
 public:
  // The saved form is an id, a value and a count for each, in decimal with spaces.
  explicit Originals(Bytes saved) {
    std::istringstream numbers{std::string(saved)};
    uint32_t id = 0;
    for (Entry entry; numbers >> id >> entry.value >> entry.unanswered;) entries_[id] = entry;
  }

  std::string save() const override {
    std::ostringstream numbers;
    for (const auto& [id, entry] : entries_) numbers << id << ' ' << entry.value << ' ' << entry.unanswered << ' ';
    return numbers.str();
  }

  // Some clients give all of their requests one id. Of those, the latest says what the value is.
  void note(uint32_t id, uint32_t value) {
    Entry& entry = entries_[id];
    entry = {value, entry.unanswered + 1};
  }

  std::optional<uint32_t> take(uint32_t id) {
    const auto found = entries_.find(id);
    if (found == entries_.end()) return std::nullopt;
    const uint32_t value = found->second.value;
    if (--found->second.unanswered == 0) entries_.erase(found);
    return value;
  }

 private:
  struct Entry {
    uint32_t value = 0;
    uint64_t unanswered = 0;
  };

  boost::unordered_flat_map<uint32_t, Entry> entries_;
};

class Restore final : public Stage {
 public:
  Restore(const RestoreSpec& spec, FieldSet& fields)
      : half_(spec.half), field_(fields.at(spec.field)), id_(fields.at(spec.id)) {}

  Verdict process(Message& message, StageContext& context) override {
    const std::optional<uint32_t> id = whole_number(message.get(*id_), UINT32_MAX);
    if (id && half_ == RestoreSpec::Half::note) {
      const std::optional<uint32_t> value = whole_number(message.get(*field_), UINT32_MAX);
      if (value) context.state<Originals>().note(*id, *value);
    } else if (PipelineState* requests = id && message.owner() ? message.owner()->request_state() : nullptr) {
      // RestoreSpec makes the other half the first stage there.
      const auto value = requests->stages.empty() ? std::nullopt : requests->stages.front().as<Originals>().take(*id);
      if (value) message.set(*field_, FieldValue::number(*value, digits_));
    }
    return Verdict::pass();
  }

 private:
  RestoreSpec::Half half_;
  FieldPointer field_;
  FieldPointer id_;
  std::string digits_;
};

}  // namespace

StageFactory compile(const RestoreSpec& spec, const StageEnvironment& environment) {
  return copies_of(Restore(spec, *environment.fields), {.has_state = spec.half == RestoreSpec::Half::note});
}

}  // namespace culvert
