#include "config/scripts.h"

#include <fmt/ranges.h>

#include "config/addresses.h"
#include "config/context.h"
#include "config/section.h"
#include "core/pipeline/regex.h"
#include "core/pipeline/script/step.h"

namespace culvert::config {
namespace {

void append_lua_string(std::string_view text, std::string& out) {
  out += '"';
  for (const unsigned char byte : text) {
    if (byte < ' ' || byte == '"' || byte == '\\') {
      out += fmt::format("\\x{:02x}", byte);
    } else {
      out += static_cast<char>(byte);
    }
  }
  out += '"';
}

// Members are sorted, as an excerpt has them, so that equal options are equal text.
void append_lua_value(const Value& value, std::string& out) {
  // What has a zero in front, or more digits than Lua can hold, is taken for a code rather than a number.
  static const Regex kNumber(R"(^-?(0x[[:xdigit:]]{1,16}|(0|[1-9]\d{0,17})(\.\d+)?([eE][-+]?\d+)?)$)");
  if (value.is(Node::Kind::null)) {
    out += "nil";
  } else if (value.is(Node::Kind::map) || value.is(Node::Kind::list)) {
    std::vector<Value> parts = value.is(Node::Kind::map) ? value.members({}) : value.items();
    std::ranges::stable_sort(parts, {}, &Value::name);
    out += '{';
    for (const Value& part : parts) {
      if (value.is(Node::Kind::map)) {
        append_lua_string(part.name(), out += '[');
        out += "]=";
      }
      append_lua_value(part, out);
      out += ',';
    }
    out += '}';
  } else if ((value.is_word("true") || value.is_word("false") || kNumber.found_in(value.text())) &&
             value.is_unquoted()) {
    out += lower(value.text());
  } else {
    if ((value.is_word("off") || value.is_word("no")) && value.is_unquoted()) {
      value.warn(fmt::format("the script gets the text {}, which Lua counts as true; write false, or put it in quotes",
                             quote(value.text())));
    }
    append_lua_string(value.text(), out);
  }
}

Type<std::string> script_options() {
  return {R"({"type":"object"})", [](const Value& value) {
            value.members("a map, which the script gets as its global \"options\"");
            std::string expression;
            append_lua_value(value, expression);
            return expression;
          }};
}

ScriptRef use_script(ScriptSpec wanted, Context& context) {
  wanted.listener = context.listener;
  return context.scope.scripts.emplace_back(context.scripts.use(std::move(wanted)));
}

// Every handler is optional, so a slip of the pen would leave traffic unguarded in silence.
void warn_of_handlers(const ScriptSpec& script, const Value& value) {
  const std::vector<std::string>& functions = value.context().scripts.functions_of(script);
  if (std::ranges::find_first_of(functions, kHandlerNames) == functions.end()) {
    value.warn(fmt::format("it has no global function {}, so it does nothing", alternatives(kHandlerNames)));
  }
  for (const std::string_view name : kHandlerNames) {
    if (std::ranges::count(functions, name) > 0 ||
        !Regex(fmt::format(R"((?m)^local\s+function\s+{}\b)", name)).found_in(*script.text))
      continue;
    value.warn(fmt::format("culvert does not call {}, since it is local", quote(name)));
  }
  for (const std::string& name : functions) {
    const std::string_view meant = lower(name).starts_with("on") ? nearest(name, kHandlerNames) : "";
    if (meant.empty() || std::ranges::count(functions, meant) > 0) continue;
    value.warn(fmt::format("culvert does not call {}; did you mean {}?", quote(name), quote(meant)));
  }
}

}  // namespace

Type<std::string> script_path() {
  return then(file_path(), [](const std::filesystem::path& path, const Value& value) {
    value.context().files.insert(path);
    return path.string();
  });
}

Type<ScriptStepSpec> script_step() {
  const auto file =
      then(script_path(), [](std::string path, const Value&) { return ScriptSpec{.path = std::move(path)}; });
  const auto map = section<ScriptSpec>({
      {"file", &ScriptSpec::path, script_path(), "The Lua file.", Need::required},
      {"options", &ScriptSpec::options, script_options(),
       "Any settings, which the script gets as the global \"options\"."},
  });
  return then(scalar_or_map(file, map), [](ScriptSpec wanted, const Value& value) {
    StepScope& scope = value.context().scope;
    // If it has a fault, the fields that it would have given are not reported as unknown.
    const bool was_complete = std::exchange(scope.is_complete, false);
    const ScriptRef& script = scope.script_steps.emplace_back(use_script(std::move(wanted), value.context()));
    scope.is_complete = was_complete;
    warn_of_handlers(*script.spec, value);
    return ScriptStepSpec{script};
  });
}

ScriptFunctionSpec script_function(const std::string& path, const std::string& name, Context& context) {
  ScriptRef script = use_script({.path = path, .calls = {name}}, context);
  const std::vector<std::string>& functions = context.scripts.functions_of(*script.spec);
  if (std::ranges::count(functions, name) > 0) return {std::move(script), name};
  const std::vector<std::string_view> known(functions.begin(), functions.end());
  const std::string_view meant = nearest(name, known);
  throw std::invalid_argument(fmt::format("{} has no global function {}{}",
                                          quote(std::filesystem::path(path).filename().string()), quote(name),
                                          meant.empty() ? "" : fmt::format("; did you mean {}?", quote(meant))));
}

}  // namespace culvert::config
