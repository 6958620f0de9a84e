#pragma once

#include <map>

#include "core/pipeline/script/client_state.h"
#include "core/pipeline/stage.h"

// The `message` and `connection` that a handler gets. docs/scripts.md describes them.
namespace culvert::script {

// The fields that one worker's script has named.
class NamedFields {
 public:
  explicit NamedFields(std::shared_ptr<const FieldSet> defined) : defined_(std::move(defined)) {}

  // Null for a name of the script's own. Throws std::invalid_argument for an unknown one with a dot.
  const Field* find(Bytes name);
  // Between two calls: forgets all if they are many, since names may come from payloads, and says whether it has.
  bool trim();

 private:
  std::shared_ptr<const FieldSet> defined_;
  std::map<std::string, FieldPointer, std::less<>> known_;
};

// One call of a handler: all that its arguments stand for. At most one exists on a thread.
//
// Both arguments are light userdata that hold only a number, so they cost no allocation, and one that a script has kept
// can never be taken for another message or client.
struct HandlerCall {
  // Prepares an interpreter for such calls. It may be called again.
  static void define_objects(lua_State* lua);

  void run(Interpreter::Function handler);

  const std::shared_ptr<Interpreter>& interpreter;
  StageContext& context;
  ClientState& state;
  NamedFields& fields;
  bool has_timer_handler = false;
  Message* message = nullptr;  // one of these two is set
  const StreamEvent* event = nullptr;

  Verdict verdict{};
  int cached_bytes = LUA_NOREF;  // a long message, as a Lua string
};

}  // namespace culvert::script
