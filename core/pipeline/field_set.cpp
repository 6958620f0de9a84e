#include "core/pipeline/field_set.h"

#include <fmt/core.h>

#include <stdexcept>

#include "core/base/text.h"
#include "core/protocol/protocol.h"

namespace culvert {

FieldSet::FieldSet(std::span<const FieldSpec> defined) {
  for (const FieldSpec& field : defined) define(field);
}

void FieldSet::define(const FieldSpec& field) { defined_[field.name] = make_field(field.definition); }

FieldPointer FieldSet::lookup(const std::string& name) const {
  for (const auto* known : {&defined_, &others_}) {
    if (const auto found = known->find(name); found != known->end()) return found->second;
  }
  FieldPointer builtin = make_builtin_field(name);
  return builtin ? builtin : find_field(name);
}

FieldPointer FieldSet::find(const std::string& name) { return others_[name] = lookup(name); }

FieldPointer FieldSet::at(const std::string& name) {
  if (FieldPointer field = find(name)) return field;
  throw std::invalid_argument(fmt::format(R"(unknown field "{}")", printable(name)));
}

FieldPointer FieldSet::find_key(const MessageKeySpec& key) {
  const auto* name = std::get_if<std::string>(&key);
  return name ? find(*name) : make_field(std::get<FieldDefinition>(key));
}

const Field* FieldSet::defined(const std::string& name) const {
  const auto found = defined_.find(name);
  return found == defined_.end() ? nullptr : found->second.get();
}

std::vector<std::string> FieldSet::names() const {
  std::vector<std::string> all(builtin_field_names().begin(), builtin_field_names().end());
  for (const auto& entry : defined_) all.push_back(entry.first);
  for (const Protocol& protocol : protocols()) {
    for (const std::string_view name : protocol.field_names) {
      all.push_back(fmt::format("{}.{}", protocol.field_prefix, name));
    }
  }
  return all;
}

}  // namespace culvert
