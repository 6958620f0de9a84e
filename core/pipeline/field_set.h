#pragma once

#include <map>
#include <memory>

#include "core/protocol/field.h"
#include "core/spec/field_spec.h"

namespace culvert {

using FieldPointer = std::shared_ptr<const Field>;

inline constexpr std::string_view kMessageField = "message";

// All the fields that one pipeline can name. Each is made once, when it is first asked for, so that a message can tell
// that two steps ask for the same.
class FieldSet {
 public:
  // Throws std::invalid_argument for a bad regex.
  explicit FieldSet(std::span<const FieldSpec> defined = {});

  void define(const FieldSpec& field);

  FieldPointer find(const std::string& name);  // or null
  FieldPointer at(const std::string& name);    // or throws std::invalid_argument
  FieldPointer find_key(const MessageKeySpec& key);

  // One of those that were defined, or null. It is safe for any thread once nothing more is looked up.
  const Field* defined(const std::string& name) const;
  // As find(), and as safe as defined(), but it does not keep a field that it has to make.
  FieldPointer lookup(const std::string& name) const;

  // For suggestions: every name, or examples where there is no end to them.
  std::vector<std::string> names() const;

 private:
  std::map<std::string, FieldPointer> defined_;
  std::map<std::string, FieldPointer> others_;
};

FieldPointer make_field(const FieldDefinition& definition);

// The fields that every pipeline has, of the whole message and of its connection.
std::span<const std::string_view> builtin_field_names();
FieldPointer make_builtin_field(std::string_view name);  // or null

}  // namespace culvert
