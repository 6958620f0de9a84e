#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/spec/framing_spec.h"

// Fields, and what is made of them. All but FieldSpec only name their fields, which each pipeline looks up for itself.
namespace culvert {

struct SliceSpec {
  size_t offset = 0;
  size_t bytes = 0;
  std::optional<LengthFieldSpec::Format> format{};  // makes it a number
  LengthFieldSpec::ByteOrder byte_order = LengthFieldSpec::ByteOrder::big;
  bool may_be_short = false;  // it is as many of the bytes as the message has

  bool operator==(const SliceSpec&) const = default;
};

// The first group of the first match, or else the whole of it.
struct CaptureSpec {
  std::string regex{};

  bool operator==(const CaptureSpec&) const = default;
};

struct SplitSpec {
  std::string separator{};
  size_t index = 0;

  bool operator==(const SplitSpec&) const = default;
};

// A field that a script gives a message with message:set(). It is no part of the message's bytes.
struct VariableSpec {
  std::string name{};

  bool operator==(const VariableSpec&) const = default;
};

using FieldDefinition = std::variant<SliceSpec, CaptureSpec, SplitSpec, ScriptFunctionSpec, VariableSpec>;

// An entry of a `fields` step.
struct FieldSpec {
  std::string name{};
  FieldDefinition definition{};

  bool is_variable() const { return std::holds_alternative<VariableSpec>(definition); }
  bool operator==(const FieldSpec&) const = default;
};

// The part of a message that picks its server: a field's name, or a definition.
using MessageKeySpec = std::variant<std::string, FieldDefinition>;

// What one field must be. All that is given must hold, each list by any one of its items. Values are as the user wrote
// them.
struct TestSpec {
  std::vector<std::string> values{};
  std::vector<std::string> prefixes{};
  std::vector<std::string> parts{};  // `contains`
  std::optional<std::string> regex{};
  std::optional<std::string> min{};
  std::optional<std::string> max{};
  std::optional<bool> exists{};
  std::vector<TestSpec> negated{};  // none or one

  bool operator==(const TestSpec&) const = default;
};

// One map of a `when`.
struct AlternativeSpec {
  std::vector<std::pair<std::string, TestSpec>> tests{};  // by field
  std::optional<double> chance{};                         // from 0 to 1

  bool operator==(const AlternativeSpec&) const = default;
};

// One alternative must hold. With none, there is no condition.
using ConditionSpec = std::vector<AlternativeSpec>;

struct TemplatePart {
  std::string text{};
  std::string field{};  // follows the text, unless it is empty

  bool operator==(const TemplatePart&) const = default;
};

using TemplateSpec = std::vector<TemplatePart>;

}  // namespace culvert
