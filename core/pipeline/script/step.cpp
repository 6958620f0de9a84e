#include "core/pipeline/script/step.h"

#include "core/base/log.h"
#include "core/base/text.h"
#include "core/pipeline/regex.h"
#include "core/pipeline/script/objects.h"
#include "core/script/interpreters.h"

namespace culvert {
namespace {

class ScriptStep final : public Stage {
 public:
  ScriptStep(ScriptRef script, std::shared_ptr<const FieldSet> fields)
      : script_(std::move(script)), fields_(std::move(fields)) {}

  Verdict process(Message& message, StageContext& context) override {
    // Once it has begun, a script cannot wait for a thread to search for a field.
    if (message.bytes().size() > Regex::kAlwaysQuick && !Job::has_urgent_threads()) MessageBudget::retry();
    const MessageBudget::Unrepeatable unrepeatable;
    const Verdict verdict = call(kOnMessage, context, &message, nullptr);
    if (fields_.trim()) message.assign(message.bytes());  // it must not know a field that is gone
    return verdict == Verdict::pass() && message.bytes().size() > context.max_length() ? Verdict::too_long() : verdict;
  }

  Verdict on_event(const StreamEvent& event, StageContext& context) override {
    return call(static_cast<size_t>(event.kind), context, nullptr, &event);
  }

 private:
  // kHandlerNames starts with the kinds of events.
  static constexpr size_t kOnTimer = static_cast<size_t>(StreamEvent::Kind::timer);
  static constexpr size_t kOnMessage = kHandlerNames.size() - 1;

  Verdict call(size_t handler, StageContext& context, Message* message, const StreamEvent* event) {
    if (!interpreter_ || interpreter_->is_retired()) load();
    if (!handlers_[handler]) return Verdict::pass();
    script::HandlerCall call{.interpreter = interpreter_,
                             .context = context,
                             .state = context.state<script::ClientState>(),
                             .fields = fields_,
                             .has_timer_handler = static_cast<bool>(handlers_[kOnTimer]),
                             .message = message,
                             .event = event};
    call.run(handlers_[handler]);
    if (message && !lua_isnil(interpreter_->lua(), -1) && !has_warned_) warn_of_result();
    return call.verdict;
  }

  // A guard that returns false would let everything through in silence.
  [[gnu::cold]] void warn_of_result() {
    lua_State* const lua = interpreter_->lua();
    has_warned_ = lua_toboolean(lua, -1) == 0 || lua_type(lua, -1) == LUA_TSTRING;
    if (!has_warned_) return;
    log::warn("{}: what on_message returns is ignored; call message:drop(), or assign message.bytes",
              printable(interpreter_->file_name()));
  }

  void load() {
    interpreter_ = script::interpreter_for(script_);
    script::HandlerCall::define_objects(interpreter_->lua());
    std::ranges::transform(kHandlerNames, handlers_.begin(),
                           [this](Bytes name) { return interpreter_->function(name); });
  }

  ScriptRef script_;
  script::NamedFields fields_;
  std::shared_ptr<script::Interpreter> interpreter_;
  std::array<script::Interpreter::Function, kHandlerNames.size()> handlers_{};
  bool has_warned_ = false;
};

}  // namespace

StageFactory compile(const ScriptStepSpec& spec, const StageEnvironment& environment) {
  return copies_of(ScriptStep(spec.script, environment.fields), {.has_state = true, .has_events = true});
}

}  // namespace culvert
