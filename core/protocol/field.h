#pragma once

#include <optional>
#include <span>
#include <string>

#include "core/base/bytes.h"

namespace culvert {

// What a message has in a field. It is borrowed from the message, or from FieldContext::scratch.
struct FieldValue {
  enum class Type : uint8_t {  // its numbers are stored
    missing,
    text,
    number,  // in decimal, as JSON writes one
    json,    // true, false, null, an object or an array, as JSON text
    hl7,     // several components or repetitions, with the separators and escapes of their message
  };

  static FieldValue text(Bytes bytes) { return {bytes, Type::text}; }
  static FieldValue number(Bytes digits) { return {digits, Type::number}; }
  static FieldValue number(uint64_t value, std::string& scratch);
  static FieldValue named(std::span<const std::string_view> names, uint8_t number) {
    return {names[number], Type::text, number};
  }
  static FieldValue boolean(bool value) { return {value ? "true" : "false", Type::json}; }

  explicit operator bool() const { return type != Type::missing; }
  bool operator==(const FieldValue&) const = default;

  Bytes bytes{};
  Type type = Type::missing;
  uint8_t ordinal = 0;  // its place in FieldTraits::names, if its field has those
};

// The number that this text is, in decimal or after 0x, if it is one.
std::optional<long double> parse_number(Bytes text);

class Stopwatch;
class StreamOwner;

// What a field may use besides the message. It is reused, so that a steady message allocates nothing.
struct FieldContext {
  std::string scratch{};
  const StreamOwner* owner = nullptr;  // for the fields of a connection
  std::string variables{};             // that stages have given the message
  // A script's failure is thrown to the message's owner. With no owner its field is missing, and this says why.
  std::string script_error{};
};

enum class SetResult : uint8_t {
  done,
  no_place,      // the message does not parse, or has nowhere for the field
  cannot_carry,  // the field cannot hold this value
};

struct FieldTraits {
  enum class Case : uint8_t { any, upper, lower };

  bool can_be_set = false;
  bool needs_message = true;
  bool is_number = false;                     // always, so that a test for anything else is a mistake
  bool is_switch = false;                     // always true or false
  bool is_client_ip = false;                  // tests take ranges
  Case letters = Case::any;                   // that it prints in, and so is tested in any
  bool is_variable = false;                   // a stage gives it, so it is no part of the message's bytes
  bool is_costly = false;                     // it has may_be()
  std::span<const std::string_view> names{};  // if every value is FieldValue::named(), from these
};

// A part of a message, which is looked for only when it is asked for. A field is immutable, and all workers share it.
// Its functions take a message without its framing, which may be any bytes at all.
class Field {
 public:
  virtual ~Field() = default;

  virtual FieldValue get(Bytes message, FieldContext& context) const = 0;

  // Appends to `out`, which is empty, the message with this value in the field, and its lengths and checksums right.
  virtual SetResult set(Bytes /*message*/, FieldValue /*value*/, std::string& /*out*/) const {
    return SetResult::no_place;
  }

  // Appends a value that a template puts into the text for set(), so that it cannot be taken for the protocol's syntax.
  virtual void escape(Bytes /*message*/, FieldValue value, std::string& text) const { text += value.bytes; }

  // What get() gives for a value that a user wrote, such as GET for get, or crit for 2. Throws std::invalid_argument,
  // with words for the user, for one that the field can never have.
  virtual std::string canonical(Bytes written) const { return std::string(written); }

  // For a field that is costly to get: false if one look at the message shows that get() cannot give this text.
  virtual bool may_be(Bytes /*message*/, Bytes /*text*/) const { return true; }

  // Takes the memory that get() and set() will need on this thread for a large message, since a first use of memory
  // can take far longer than the work. False if the slice of `used` ended first; the next call goes on from there.
  virtual bool reserve(Bytes /*message*/, const Stopwatch& /*used*/) const { return true; }

  virtual FieldTraits traits() const { return {}; }
};

// A big-endian number of up to four bytes.
class NumberField final : public Field {
 public:
  NumberField(size_t offset, size_t size) : offset_(offset), size_(size) {}

  FieldValue get(Bytes message, FieldContext& context) const override;
  SetResult set(Bytes message, FieldValue value, std::string& out) const override;
  std::string canonical(Bytes written) const override;
  FieldTraits traits() const override { return {.can_be_set = true, .is_number = true}; }

 private:
  uint64_t largest() const { return (uint64_t{1} << (8 * size_)) - 1; }

  size_t offset_;
  size_t size_;
};

// The value as a whole number of at most `largest`, if it is one.
std::optional<uint64_t> whole_number(FieldValue value, uint64_t largest);

// Appends to `out` the message with `part`, which lies in it, replaced.
void splice(Bytes message, Bytes part, Bytes replacement, std::string& out);

}  // namespace culvert
