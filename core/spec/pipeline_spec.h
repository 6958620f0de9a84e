#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/base/time.h"
#include "core/spec/field_spec.h"

namespace culvert {

// `drop` and `keep`.
struct FilterSpec {
  enum class Action : uint8_t { drop, keep };

  Action action = Action::drop;
  std::string regex{};

  bool operator==(const FilterSpec&) const = default;
};

// In `with`, \0 is the match, \1 to \9 are its groups, \xNN is any byte and \\ is a backslash.
struct ReplaceSpec {
  std::string regex{};
  std::string with{};

  bool operator==(const ReplaceSpec&) const = default;
};

struct RateLimitSpec {
  enum class Unit : uint8_t { messages, bytes };
  enum class Scope : uint8_t { connection, listener };

  uint64_t per_second = 1;
  Unit unit = Unit::messages;
  Scope scope = Scope::connection;

  bool operator==(const RateLimitSpec&) const = default;
};

// Sends a copy of each message by one more of the route's outlets, as `copy` and `mirror` do.
struct CopySpec {
  uint32_t outlet = 0;

  bool operator==(const CopySpec&) const = default;
};

// Ends a message's way at one of the route's outlets.
struct ForwardSpec {
  uint32_t outlet = 0;

  bool operator==(const ForwardSpec&) const = default;
};

// `drop: true`.
struct DropSpec {
  bool operator==(const DropSpec&) const = default;
};

struct CloseSpec {
  bool reset = false;

  bool operator==(const CloseSpec&) const = default;
};

struct ReplySpec {
  TemplateSpec text{};

  bool operator==(const ReplySpec&) const = default;
};

struct RejectSpec {
  TemplateSpec text{};

  bool operator==(const RejectSpec&) const = default;
};

struct Assignment {
  enum class Type : uint8_t { text, number, flag };  // of the YAML value

  std::string field{};
  TemplateSpec value{};
  Type type = Type::text;

  bool operator==(const Assignment&) const = default;
};

struct SetSpec {
  std::vector<Assignment> assignments{};

  bool operator==(const SetSpec&) const = default;
};

// A pair of stages that a `set` of a field which replies repeat brings with it. The first of the requests' stages
// notes each request's value, and the last of the replies' puts it into the reply with the same id.
struct RestoreSpec {
  enum class Half : uint8_t { note, restore };

  Half half = Half::note;
  std::string field{};
  std::string id{};

  bool operator==(const RestoreSpec&) const = default;
};

// The stage that a multiplexed session brings with it where several steps forward. A login or a transaction would reach
// only one of their servers, so it ends the client before any later request has left.
struct SessionGuardSpec {
  bool operator==(const SessionGuardSpec&) const = default;
};

struct DelaySpec {
  Duration min{};
  Duration max{};

  bool operator==(const DelaySpec&) const = default;
};

struct CountSpec {
  std::string name{};
  std::string by{};  // a field, or nothing
  size_t max_values = 100;

  bool operator==(const CountSpec&) const = default;
};

struct ScriptStepSpec {
  ScriptRef script{};

  bool operator==(const ScriptStepSpec&) const = default;
};

using StageSpec =
    std::variant<FilterSpec, ReplaceSpec, RateLimitSpec, CopySpec, ForwardSpec, DropSpec, CloseSpec, ReplySpec,
                 RejectSpec, SetSpec, RestoreSpec, DelaySpec, CountSpec, ScriptStepSpec, SessionGuardSpec>;

// A stage, and the messages that it is for.
struct StepSpec {
  template <std::convertible_to<StageSpec> Stage = StageSpec>
  StepSpec(Stage its_stage = {}, ConditionSpec its_when = {}, uint32_t its_number = 0)
      : stage(std::move(its_stage)), when(std::move(its_when)), number(its_number) {}

  StageSpec stage;
  ConditionSpec when;
  uint32_t number;  // in the user's list, from 1

  bool operator==(const StepSpec&) const = default;
};

// One direction of a connection. With nothing set, it relays bytes.
struct PipelineSpec {
  std::optional<FramingSpec> decode{};
  std::vector<StepSpec> stages{};
  std::optional<FramingSpec> encode{};
  std::vector<FieldSpec> fields{};
  uint32_t last_step = 0;  // the number of the `forward` or `echo` that takes what passes every stage

  // The framing of what leaves it.
  const std::optional<FramingSpec>& output() const { return encode ? encode : decode; }

  template <class Stage>
  bool has() const {
    return std::ranges::any_of(stages, [](const StepSpec& step) { return std::holds_alternative<Stage>(step.stage); });
  }

  bool operator==(const PipelineSpec&) const = default;
};

}  // namespace culvert
