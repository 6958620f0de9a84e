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

  std::vector<Change> changes_;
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

Verdict Set::process(Message& message, StageContext& context) {
  constexpr size_t kMostKept = 64 * kKiB;
  const Verdict verdict = apply(message, context);
  for (Change& change : changes_) {
    change.rendered.clear();
    if (change.rendered.capacity() > kMostKept) change.rendered.shrink_to_fit();
  }
  return verdict;
}

Verdict Set::apply(Message& message, StageContext& context) {
  for (Change& change : changes_) {
    if (!change.value.render(message, context.max_length(), change.rendered)) return Verdict::too_long();
  }
  bool has_place = true;
  for (const Change& change : changes_) {
    const SetResult result = message.set(*change.field, {change.rendered, change.type});
    if (result == SetResult::cannot_carry)
      return context.refuse_message(fmt::format("gives {} a value that it cannot hold", printable(change.name)));
    if (message.bytes().size() > context.max_length()) return Verdict::too_long();
    has_place &= result == SetResult::done;
  }
  if (!has_place) context.note_unset();
  return Verdict::pass();
}

}  // namespace

StageFactory compile(const SetSpec& spec, const StageEnvironment& environment) {
  return copies_of(Set(spec, environment));
}

}  // namespace culvert
