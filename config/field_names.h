#pragma once

#include "config/section.h"
#include "core/pipeline/field_set.h"
#include "core/spec/pipeline_spec.h"

// Fields in the file: their definitions, their names, and the templates that hold those.
namespace culvert::config {

Type<std::vector<FieldSpec>> field_definitions();  // the step `fields`
Type<MessageKeySpec> message_key();

// The fields that can be named here, which outside a pipeline are those that need no definition.
FieldSet& fields_in_scope(const Value& value);
// Fails, with a suggestion, for a name that is not a field here. Outside a pipeline it lets a name with no dot pass,
// and returns false.
bool check_field(const std::string& name, const Value& value, Position at);
// After a script step, takes an unknown name with no dot for a field that the script sets, and says whether it has.
bool define_variable(const std::string& name, const Value& value, Position at);
// For a name that is used outside a pipeline, once that is known. Throws std::invalid_argument, which starts with
// `user`.
void require_field(const std::string& name, const PipelineSpec& pipeline, std::string_view user);

Type<std::string> field_name();
Type<TemplateSpec> template_text();  // or {hex: ...}

}  // namespace culvert::config
