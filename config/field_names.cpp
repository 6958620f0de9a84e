#include "config/field_names.h"

#include <fmt/core.h>

#include "config/context.h"
#include "config/framings.h"
#include "config/scripts.h"
#include "core/pipeline/template.h"

namespace culvert::config {
namespace {

constexpr int64_t kHighestIndex = 1'000'000;
constexpr size_t kWidestNumber = 8;

struct DefinitionDraft : SliceSpec, CaptureSpec, SplitSpec, ScriptFunctionSpec {
  std::string path;
};

void finish_definition(DefinitionDraft& draft, Fields& fields) {
  const bool is_slice = fields.has("offset") || fields.has("bytes") || fields.has("format") || fields.has("byte_order");
  const bool is_split = fields.has("split") || fields.has("index");
  const bool is_script = fields.has("script") || fields.has("call");
  if (int{is_slice} + int{is_split} + int{is_script} + int{fields.has("regex")} != 1) {
    fields.refuse("regex",
                  R"(give either "regex", or "offset" and "bytes", or "split" and "index", or "script" and "call")");
  } else if (is_script && !(fields.has("script") && fields.has("call"))) {
    fields.refuse("script", R"("script" and "call" go together)");
  } else if (is_script && fields.sound()) {
    ScriptFunctionSpec& function = draft;
    fields.attempt("script", [&] { function = script_function(draft.path, draft.name, fields.map().context()); });
  } else if (is_slice && !fields.has("bytes")) {
    fields.refuse("bytes", R"("bytes" is missing)");
  } else if (is_split && !(fields.has("split") && fields.has("index"))) {
    fields.refuse("split", R"("split" and "index" go together)");
  } else if (draft.format && draft.bytes > kWidestNumber) {
    fields.refuse("bytes", fmt::format("a number has at most {} bytes", kWidestNumber));
  } else if (fields.has("byte_order") && fields.sound("format") && draft.format != LengthFieldSpec::Format::binary) {
    fields.refuse("byte_order", "is only for format: binary");
  } else if (fields.has("regex") && fields.sound("regex")) {
    fields.attempt("regex", [&] { make_field(static_cast<const CaptureSpec&>(draft)); });
  }
}

Type<FieldDefinition> definition() {
  using Draft = DefinitionDraft;
  const auto draft = section<Draft>(
      {
          {"regex", &Draft::regex, regex(), "The field is its first group, or else the whole match."},
          {"offset", &Draft::offset, size(0, kLargestMaxLength), "Where it starts in the message. Default: 0."},
          {"bytes", &Draft::bytes, size(1, kLargestMaxLength), "Its length."},
          {"format", &Draft::format, number_format(), "Makes those bytes a number, written so."},
          {"byte_order", &Draft::byte_order, byte_order(), "Of a binary number. Default: big."},
          {"split", &Draft::separator, bytes(), "What stands between the message's parts."},
          {"index", &Draft::index, integer(0, kHighestIndex), "Which of those parts, counted from 0."},
          {"script", &Draft::path, script_path(), "A Lua file."},
          {"call", &Draft::name, text(), "Its function that is given the message's bytes, and returns the field."},
      },
      finish_definition);
  return shared("field", then(draft, [](const Draft& read, const Value&) -> FieldDefinition {
                  if (!read.path.empty()) return static_cast<const ScriptFunctionSpec&>(read);
                  if (!read.regex.empty()) return static_cast<const CaptureSpec&>(read);
                  if (!read.separator.empty()) return static_cast<const SplitSpec&>(read);
                  return static_cast<const SliceSpec&>(read);
                }));
}

void check_own_name(const Value& member) {
  const std::string_view name = member.name();
  if (name.empty() || name.find_first_of(".{}") != std::string_view::npos) {
    member.fail("the name of a field of your own has no dot or brace");
  }
  if (make_builtin_field(name) || lower(name) == "chance" || name == "not" || name == "source") {
    member.fail("this name has a meaning already; choose another");
  }
}

std::string unknown_field(std::string_view name, const FieldSet& fields) {
  const std::vector<std::string> names = fields.names();
  const std::string_view prefix = name.substr(0, name.find('.') + 1);
  std::vector<std::string_view> all(names.begin(), names.end());
  std::vector<std::string_view> related;
  std::vector<std::string> completed;  // with each protocol's prefix in place of this one
  for (const std::string_view known : all) {
    const size_t dot = known.find('.') + 1;
    if (!prefix.empty() && known.starts_with(prefix)) related.push_back(known);
    if (prefix.empty() && known.substr(dot) == name)
      return fmt::format("unknown field {}; did you mean {}?", quote(name), quote(known));
    const std::string other = std::string(known.substr(0, dot)).append(name.substr(prefix.size()));
    if (!prefix.empty() && find_field(other)) completed.push_back(other);
  }
  all.insert(all.end(), completed.begin(), completed.end());
  if (!nearest(name, all).empty()) return unknown("field", name, all);
  if (!related.empty()) return unknown("field", name, related);
  return fmt::format("unknown field {}; to name one of your own, define it in a fields step", quote(name));
}

}  // namespace

Type<std::vector<FieldSpec>> field_definitions() {
  const auto one = definition();
  return {schema::map_of(one.schema), [read = one.read](const Value& value) {
            std::vector<FieldSpec> fields;
            read_each(value.members("a map from each field's name to where it lies"), [&](const Value& member) {
              check_own_name(member);
              fields.push_back({std::string(member.name()), read(member)});
            });
            return fields;
          }};
}

Type<MessageKeySpec> message_key() {
  const auto named = then(field_name(), [](std::string name, const Value&) { return MessageKeySpec(std::move(name)); });
  return scalar_or_map(named, then(definition(), [](FieldDefinition read, const Value&) {
                         // Short messages are told apart by the bytes that they have.
                         if (auto* slice = std::get_if<SliceSpec>(&read)) slice->may_be_short = true;
                         return MessageKeySpec(std::move(read));
                       }));
}

FieldSet& fields_in_scope(const Value& value) { return *value.context().scope.fields; }

bool define_variable(const std::string& name, const Value& value, Position at) {
  StepScope& scope = value.context().scope;
  if (scope.script_steps.empty() || name.find('.') != std::string::npos || scope.fields->find(name)) return false;
  const auto mentions = [&name](const ScriptRef& script) {
    return script.spec->text->find(name) != std::string::npos || script.spec->options.find(name) != std::string::npos;
  };
  if (std::ranges::none_of(scope.script_steps, mentions)) {
    value.context().faults.warn(
        at, fmt::format("no script above names the field {}, so it may always be missing", quote(name)));
  }
  scope.fields->define(scope.defined.emplace_back(FieldSpec{name, VariableSpec{name}}));
  return true;
}

bool check_field(const std::string& name, const Value& value, Position at) {
  Context& context = value.context();
  if (name.ends_with(']') || name.find("].") != std::string::npos) {
    context.faults.warn(at, "brackets are taken as part of a name; an element is written as in json.items.0");
  }
  if (context.scope.fields->find(name)) return true;
  if (!context.scope.is_pipeline && name.find('.') == std::string::npos) return false;
  if (define_variable(name, value, at)) return true;
  if (!context.scope.is_complete) throw Reported{};
  if (const Protocol* own = context.scope.protocol; own && name.find('.') == std::string::npos) {
    const std::string full = fmt::format("{}.{}", own->field_prefix, name);
    if (find_field(full))
      context.faults.fail(at, fmt::format("unknown field {}; did you mean {}?", quote(name), quote(full)));
  }
  context.faults.fail(at, context.faults.plenty() ? "unknown field" : unknown_field(name, *context.scope.fields));
}

void require_field(const std::string& name, const PipelineSpec& pipeline, std::string_view user) {
  const auto own = std::ranges::find(pipeline.fields, name, &FieldSpec::name);
  if (own != pipeline.fields.end() && own->is_variable()) {
    throw std::invalid_argument(fmt::format(
        "{} looks at the bytes of a message, and cannot see {}, which a script step sets; define it in a fields step",
        user, quote(name)));
  }
  if (own != pipeline.fields.end() || FieldSet().find(name)) return;
  throw std::invalid_argument(fmt::format("{} names an {}", user, unknown_field(name, FieldSet(pipeline.fields))));
}

Type<std::string> field_name() {
  return then(text(), [](std::string name, const Value& value) {
    check_field(name, value, value.position());
    return name;
  });
}

Type<TemplateSpec> template_text() {
  return then(any_bytes(), [](std::string text, const Value& value) {
    if (value.is(Node::Kind::map)) return TemplateSpec{{std::move(text)}};
    TemplateSpec parts = parse_template(text);
    for (const TemplatePart& part : parts) {
      if (!part.field.empty()) check_field(part.field, value, value.position());
    }
    return parts;
  });
}

}  // namespace culvert::config
