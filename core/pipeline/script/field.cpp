#include "core/pipeline/script/field.h"

#include "core/base/log.h"
#include "core/base/text.h"
#include "core/pipeline/script/values.h"
#include "core/script/interpreter.h"
#include "core/script/interpreters.h"

namespace culvert {
namespace {

class ScriptField final : public Field {
 public:
  explicit ScriptField(ScriptFunctionSpec spec) : spec_(std::move(spec)) {}

  FieldValue get(Bytes message, FieldContext& context) const override {
    try {
      return evaluate(message, context.scratch);
    } catch (const ScriptError& error) {
      if (context.owner) throw;
      thread_local log::Throttle warnings;
      if (warnings.allows(Clock::now())) log::warn("a field's script failed: {}", error.what());
      context.script_error = error.what();
      return {};
    }
  }

 private:
  FieldValue evaluate(Bytes message, std::string& scratch) const {
    script::Interpreter& interpreter = *script::interpreter_for(spec_.script);
    interpreter.call(interpreter.function(spec_.name), 1, [message](lua_State* lua) {
      script::push(lua, message);
      return 1;
    });
    try {
      const FieldValue value = script::to_field_value(interpreter.lua(), -1, scratch);
      return value.type == FieldValue::Type::text ? FieldValue::text(scratch.assign(value.bytes)) : value;
    } catch (const std::invalid_argument& error) {
      throw ScriptError(
          printable(fmt::format("{}: the result of {}: {}", interpreter.file_name(), spec_.name, error.what())));
    }
  }

  ScriptFunctionSpec spec_;
};

}  // namespace

FieldPointer make_script_field(const ScriptFunctionSpec& spec) { return std::make_shared<ScriptField>(spec); }

}  // namespace culvert
