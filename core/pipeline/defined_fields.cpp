#include <array>

#include "core/framing/length_field.h"
#include "core/pipeline/field_set.h"
#include "core/pipeline/regex.h"
#include "core/pipeline/script/field.h"
#include "core/pipeline/variables.h"

// The fields that users define.
namespace culvert {
namespace {

// A run of the message's own bytes.
class PartField : public Field {
 public:
  SetResult set(Bytes message, FieldValue value, std::string& out) const final {
    FieldContext unused;
    const FieldValue part = get(message, unused);
    if (!part) return SetResult::no_place;
    if (!can_carry(value.bytes)) return SetResult::cannot_carry;
    splice(message, part.bytes, value.bytes, out);
    return SetResult::done;
  }

  FieldTraits traits() const final { return {.can_be_set = true}; }

 private:
  virtual bool can_carry(Bytes /*value*/) const { return true; }
};

class SliceField final : public PartField {
 public:
  explicit SliceField(const SliceSpec& spec) : spec_(spec) {}

  FieldValue get(Bytes message, FieldContext& /*context*/) const override {
    if (message.size() < spec_.offset + (spec_.may_be_short ? 1 : spec_.bytes)) return {};
    return FieldValue::text(message.substr(spec_.offset, spec_.bytes));
  }

 private:
  bool can_carry(Bytes value) const override { return value.size() == spec_.bytes; }

  SliceSpec spec_;
};

class NumericSliceField final : public Field {
 public:
  NumericSliceField(const SliceSpec& spec, LengthFieldSpec::Format format)
      : number_({.offset = spec.offset, .length_bytes = spec.bytes, .byte_order = spec.byte_order, .format = format}) {}

  FieldValue get(Bytes message, FieldContext& context) const override {
    if (message.size() < number_.spec().header_size()) return {};
    const std::optional<uint64_t> value = number_.read(&message[number_.spec().offset]);
    return value ? FieldValue::number(*value, context.scratch) : FieldValue();
  }

  SetResult set(Bytes message, FieldValue value, std::string& out) const override {
    if (message.size() < number_.spec().header_size()) return SetResult::no_place;
    const std::optional<uint64_t> number = whole_number(value, number_.largest());
    if (!number) return SetResult::cannot_carry;
    out += message;
    number_.write(*number, &out[number_.spec().offset]);
    return SetResult::done;
  }

  FieldTraits traits() const override { return {.can_be_set = true, .is_number = true}; }

 private:
  LengthField number_;
};

class CaptureField final : public PartField {
 public:
  explicit CaptureField(const CaptureSpec& spec) : regex_(spec.regex), groups_(regex_.groups() > 0 ? 2 : 1) {}

  FieldValue get(Bytes message, FieldContext& /*context*/) const override {
    std::array<Bytes, 2> storage;
    const std::span groups(storage.data(), groups_);
    const bool is_found = regex_.find(message, 0, groups) && groups.back().data() != nullptr;
    return is_found ? FieldValue::text(groups.back()) : FieldValue();
  }

 private:
  Regex regex_;
  size_t groups_;
};

class SplitField final : public PartField {
 public:
  explicit SplitField(SplitSpec spec) : spec_(std::move(spec)) {}

  FieldValue get(Bytes message, FieldContext& /*context*/) const override {
    for (size_t passed = 0; passed < spec_.index; ++passed) {
      const size_t end = message.find(spec_.separator);
      if (end == Bytes::npos) return {};
      message.remove_prefix(end + spec_.separator.size());
    }
    return FieldValue::text(message.substr(0, message.find(spec_.separator)));
  }

 private:
  // Nor may its end and the start of the next separator make one.
  bool can_carry(Bytes value) const override {
    const Bytes separator = spec_.separator;
    for (size_t shared = 1; shared < separator.size(); ++shared) {
      if (value.ends_with(separator.substr(0, shared)) && separator.starts_with(separator.substr(shared))) return false;
    }
    return value.find(separator) == Bytes::npos;
  }

  SplitSpec spec_;
};

class VariableField final : public Field {
 public:
  explicit VariableField(VariableSpec spec) : spec_(std::move(spec)) {}

  FieldValue get(Bytes /*message*/, FieldContext& context) const override {
    return get_variable(context.variables, spec_.name);
  }
  FieldTraits traits() const override { return {.is_variable = true}; }

 private:
  VariableSpec spec_;
};

FieldPointer field_of(const VariableSpec& spec) { return std::make_shared<VariableField>(spec); }

FieldPointer field_of(const ScriptFunctionSpec& spec) { return make_script_field(spec); }

FieldPointer field_of(const SliceSpec& spec) {
  if (spec.format) return std::make_shared<NumericSliceField>(spec, *spec.format);
  return std::make_shared<SliceField>(spec);
}

FieldPointer field_of(const CaptureSpec& spec) { return std::make_shared<CaptureField>(spec); }

FieldPointer field_of(const SplitSpec& spec) { return std::make_shared<SplitField>(spec); }

}  // namespace

FieldPointer make_field(const FieldDefinition& definition) {
  return std::visit([](const auto& spec) { return field_of(spec); }, definition);
}

}  // namespace culvert
