#include "core/pipeline/value_test.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <stdexcept>

#include "core/base/text.h"
#include "core/framing/search.h"

namespace culvert {
namespace {

[[noreturn]] void refuse_value(std::string_view expected, Bytes written) {
  throw std::invalid_argument(fmt::format(R"(expected {}, not "{}")", expected, printable(written.substr(0, 80))));
}

std::vector<std::string> in_case(std::vector<std::string> texts, FieldTraits::Case letters) {
  for (std::string& text : texts) {
    if (letters == FieldTraits::Case::upper) boost::algorithm::to_upper(text);
    if (letters == FieldTraits::Case::lower) boost::algorithm::to_lower(text);
  }
  return texts;
}

}  // namespace

ValueTest::ValueTest(const std::string& name, const TestSpec& spec, FieldSet& fields)
    : field_(fields.at(name)),
      traits_(field_->traits()),
      listed_(*field_),
      has_details_(!spec.prefixes.empty() || !spec.parts.empty() || spec.regex || spec.min || spec.max),
      prefixes_(in_case(spec.prefixes, traits_.letters)),
      parts_(in_case(spec.parts, traits_.letters)),
      exists_(spec.exists) {
  for (const std::string& written : spec.values) {
    listed_.update(values_.emplace_back(canonical(written)), [](bool& /*entry*/) {});
  }
  if (spec.regex) regex_.emplace((traits_.letters == FieldTraits::Case::any ? "" : "(?i)") + *spec.regex);
  if (spec.min) min_ = bound(*spec.min);
  if (spec.max) max_ = bound(*spec.max);
  if (min_ && max_ && *min_ > *max_) throw std::invalid_argument("min is above max, so this never holds");
  for (const TestSpec& negated : spec.negated) negated_.emplace_back(name, negated, fields);
}

std::string ValueTest::canonical(const std::string& written) const {
  std::string value = field_->canonical(written);
  if (traits_.is_switch && value != "true" && value != "false") refuse_value("true or false", written);
  if (traits_.is_number && !number_in(value)) refuse_value("a number", written);
  return value;
}

std::optional<long double> ValueTest::number_in(Bytes value) const {
  const auto name = std::ranges::find(traits_.names, value);
  return name == traits_.names.end() ? parse_number(value) : name - traits_.names.begin();
}

long double ValueTest::bound(const std::string& written) const {
  std::optional<long double> number = parse_number(written);
  if (!number) number = number_in(field_->canonical(written));
  if (!number) refuse_value("a number", written);
  return *number;
}

bool ValueTest::holds(const Message& message) const {
  if (!values_.empty() && !listed_.find(message)) return false;
  if (exists_ || has_details_) {
    const FieldValue& value = message.get(*field_);
    if (exists_ && *exists_ != static_cast<bool>(value)) return false;
    if (has_details_ && !(value && has_details(value))) return false;
  }
  return negated_.empty() || !negated_.front().holds(message);
}

bool ValueTest::has_details(const FieldValue& found) const {
  const Bytes value = found.bytes;
  const auto is_prefix = [value](Bytes prefix) { return value.starts_with(prefix); };
  const auto is_part = [value](Bytes part) { return find_bytes(value, part) != Bytes::npos; };
  if (!prefixes_.empty() && std::ranges::none_of(prefixes_, is_prefix)) return false;
  if (!parts_.empty() && std::ranges::none_of(parts_, is_part)) return false;
  if (regex_ && !regex_->found_in(value)) return false;
  if (!min_ && !max_) return true;
  const std::optional<long double> number = traits_.names.empty() ? parse_number(value) : found.ordinal;
  return number && *number >= min_.value_or(*number) && *number <= max_.value_or(*number);
}

}  // namespace culvert
