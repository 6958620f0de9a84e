#include "core/script/framing.h"

#include <fmt/core.h>

#include "core/base/text.h"
#include "core/framing/format.h"
#include "core/script/interpreter.h"
#include "core/script/interpreters.h"
#include "core/script/text.h"

namespace culvert {
namespace {

// Lua copies what it is given, and one read may hold thousands of frames. So the function gets a start of the input, as
// if no more had come, and a longer one for as long as it cannot tell.
constexpr size_t kFirstLook = 128;
constexpr size_t kLookGrowth = 4;
constexpr size_t kLongestCause = 200;

// ScanState::depth is the frame's size once that is known, and `scanned` the bytes that did not show it.
class ScriptFormat : public FrameFormat {
 public:
  ScriptFormat(ScriptFunctionSpec spec, size_t max_length) : FrameFormat(max_length), spec_(std::move(spec)) {}

  static FramingTraits traits() { return {.line_end = "", .is_scripted = true}; }

  Cut next(Bytes input, ScanState& state) const {
    const Answer answer = state.depth > 0 ? Answer{state.depth} : measure(input, state.scanned);
    if (!answer.fault.empty()) return {Found::malformed};
    if (answer.size == 0) {
      state.scanned = static_cast<uint32_t>(window(input).size());
      // With no size, nothing says where the next frame starts.
      return {input.size() > max_length() ? Found::malformed : Found::incomplete};
    }
    const Cut cut = declared(input, {Found::frame, answer.size});
    state = {.depth = cut.found == Found::incomplete ? static_cast<uint32_t>(answer.size) : 0};
    return cut;
  }

  std::string explain(Bytes input, Found problem) const {
    const Answer answer = measure(input, 0);
    if (!answer.fault.empty()) return fmt::format("{} {}", printable(spec_.name), answer.fault);
    if (answer.size > 0) return explain_declared(input, problem, answer.size, answer.size);
    return FrameFormat::explain(input, problem == Found::malformed ? Found::oversized : problem);
  }

  static Refusal write(Bytes message, FrameWriter& out) {
    out.append(message);
    return message.empty() ? Refusal::empty : Refusal::none;
  }

 private:
  struct Answer {
    uint64_t size = 0;  // 0 while it cannot tell
    std::string fault{};
  };

  Answer measure(Bytes input, size_t seen) const {
    input = window(input);
    Answer answer;
    while (seen < input.size() && answer.size == 0 && answer.fault.empty()) {
      seen = std::min(input.size(), std::max(kFirstLook, kLookGrowth * seen));
      answer = ask(input.substr(0, seen));
    }
    return answer;
  }

  Answer ask(Bytes start) const {
    script::Interpreter& interpreter = *script::interpreter_for(spec_.script);
    interpreter.call(interpreter.function(spec_.name), 2, [start](lua_State* lua) {
      script::push(lua, start);
      return 1;
    });
    lua_State* const lua = interpreter.lua();
    const int type = lua_type(lua, -2);
    if (type == LUA_TNIL) return {};
    if (const lua_Integer size = type == LUA_TNUMBER ? lua_tointeger(lua, -2) : 0; size > 0) {
      return {std::min<uint64_t>(size, kImpossibleLength)};
    }
    if (lua_type(lua, -1) == LUA_TSTRING) {
      return {.fault = "refused it: " + script::printable_sentence(script::to_bytes(lua, -1).substr(0, kLongestCause))};
    }
    const Bytes given = type == LUA_TNUMBER ? script::to_bytes(lua, -2) : lua_typename(lua, type);
    return {.fault = fmt::format("returned {}{}, which is not a size", type == LUA_TNUMBER ? "" : "a ", given)};
  }

  ScriptFunctionSpec spec_;
};

}  // namespace

std::unique_ptr<const Framing> make_script_framing(const ScriptFunctionSpec& spec, size_t max_length) {
  return std::make_unique<FramingOf<ScriptFormat>>(spec, max_length);
}

}  // namespace culvert
