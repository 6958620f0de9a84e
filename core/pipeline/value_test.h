#pragma once

#include "core/pipeline/field_set.h"
#include "core/pipeline/message.h"
#include "core/pipeline/regex.h"
#include "core/pipeline/value_map.h"

namespace culvert {

// What one field must be. It is immutable.
class ValueTest {
 public:
  // Throws std::invalid_argument, with words for the user, for a test that could never hold.
  ValueTest(const std::string& name, const TestSpec& spec, FieldSet& fields);

  bool holds(const Message& message) const;

  const Field& field() const { return *field_; }
  // The field must have one of these, if there are any.
  std::span<const std::string> required_values() const { return values_; }
  bool asks_no_more() const { return !has_details_ && exists_ != false && negated_.empty(); }

 private:
  std::string canonical(const std::string& written) const;
  std::optional<long double> number_in(Bytes value) const;
  long double bound(const std::string& written) const;
  bool has_details(const FieldValue& found) const;

  FieldPointer field_;
  FieldTraits traits_;
  std::vector<std::string> values_;
  ValueMap<bool> listed_;
  bool has_details_;  // any of the next five
  std::vector<std::string> prefixes_;
  std::vector<std::string> parts_;
  std::optional<Regex> regex_;
  std::optional<long double> min_;
  std::optional<long double> max_;
  std::optional<bool> exists_;
  std::vector<ValueTest> negated_;
};

}  // namespace culvert
