#include "core/pipeline/stages/set.h"

#include <fmt/core.h>

#include <stdexcept>

#include "core/base/text.h"
#include "core/pipeline/template.h"

namespace culvert {
namespace {

class Set final : public Stage {
 public:
  Set(const SetSpec& spec, const StageEnvironment& environment);
  Verdict process(Message& message, StageContext& context) override;

 private:
  struct Change {
    std::string name;
    FieldPointer field;
    Template value;
    FieldValue::Type type;
    std::string rendered{};
  };

  Verdict apply(Message& message, StageContext& context);
  void forget();

  std::vector<Change> changes_;
  std::string changed_;  // the message so far
};

FieldValue::Type value_type(Assignment::Type type) {
  if (type == Assignment::Type::text) return FieldValue::Type::text;
  return type == Assignment::Type::number ? FieldValue::Type::number : FieldValue::Type::json;
}

Set::Set(const SetSpec& spec, const StageEnvironment& environment) {
  FieldSet& fields = *environment.fields;
  for (const auto& [name, value, type] : spec.assignments) {
    const FieldPointer field = fields.at(name);
    if (!field->traits().can_be_set) throw std::invalid_argument(fmt::format("{} cannot be set", printable(name)));
    // A value with no field in it can be checked now.
    if (value.size() == 1) field->canonical(value.front().text);
    changes_.push_back({name, field,
                        name == kMessageField ? Template::for_message(value, fields, environment.protocol)
                                              : Template::for_field(value, fields, field),
                        value_type(type)});
  }
}

// The next message may be another client's, however this one ends.
Verdict Set::process(Message& message, StageContext& context) {
  struct Cleanup {
    Set& stage;
    ~Cleanup() { stage.forget(); }
  };
  const Cleanup cleanup{*this};
  return apply(message, context);
}

void Set::forget() {
  constexpr size_t kMostKept = 64 * kKiB;
  const auto clear = [](std::string& text) {
    text.clear();
    if (text.capacity() > kMostKept) text.shrink_to_fit();
  };
  for (Change& change : changes_) clear(change.rendered);
  clear(changed_);
}

// The message changes only at the end, since a search for a later field may make the step begin again.
Verdict Set::apply(Message& message, StageContext& context) {
  for (Change& change : changes_) {
    message.prepare_for(*change.field);
    if (!change.value.render(message, context.max_length(), change.rendered)) return Verdict::too_long();
  }
  bool has_place = true;
  bool has_changed = false;
  Bytes bytes = message.bytes();
  for (const Change& change : changes_) {
    std::string& draft = message.draft();
    const SetResult result = change.field->set(bytes, {change.rendered, change.type}, draft);
    if (result == SetResult::cannot_carry)
      return context.refuse_message(fmt::format("gives {} a value that it cannot hold", printable(change.name)));
    if (result == SetResult::done) {
      changed_.swap(draft);
      bytes = changed_;
      has_changed = true;
    }
    if (bytes.size() > context.max_length()) return Verdict::too_long();
    has_place &= result == SetResult::done;
  }
  if (has_changed) {
    message.draft().swap(changed_);
    message.commit();
  }
  if (!has_place) context.note_unset();
  return Verdict::pass();
}

}  // namespace

StageFactory compile(const SetSpec& spec, const StageEnvironment& environment) {
  return copies_of(Set(spec, environment));
}

}  // namespace culvert
