#include "core/pipeline/value_test.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <stdexcept>

#include "core/base/text.h"
#include "core/framing/search.h"
#include "core/pipeline/stream_owner.h"

namespace culvert {
namespace {

[[noreturn]] void refuse_value(std::string_view expected, Bytes written) {
  throw std::invalid_argument(fmt::format(R"(expected {}, not "{}")", expected, printable(written.substr(0, 80))));
}

std::string canonical_switch(Bytes written) {
  for (const auto& [word, meaning] :
       {std::pair("true", true), {"yes", true}, {"on", true}, {"false", false}, {"no", false}, {"off", false}}) {
    if (boost::algorithm::iequals(written, word)) return std::string(FieldValue::boolean(meaning).bytes);
  }
  refuse_value("true or false", written);
}

}  // namespace

ValueTest::ValueTest(const std::string& name, const TestSpec& spec, FieldSet& fields)
    : field_(fields.at(name)),
      traits_(field_->traits()),
      listed_(traits_),
      has_details_(!spec.prefixes.empty() || !spec.parts.empty() || spec.regex || spec.min || spec.max),
      prefixes_(spec.prefixes),
      parts_(spec.parts),
      exists_(spec.exists) {
  std::vector<Cidr> ranges;
  for (const std::string& written : spec.values) {
    const std::string value = canonical(written);
    if (name == kClientIpField && value.find('/') != std::string::npos) ranges.push_back(Cidr::parse(value));
    listed_.update(value, [](bool& /*entry*/) {});
    values_.push_back(value);
  }
  ranges_ = CidrSet(ranges);
  if (spec.regex) regex_.emplace(*spec.regex);
  if (spec.min) min_ = bound(*spec.min);
  if (spec.max) max_ = bound(*spec.max);
  if (min_ && max_ && *min_ > *max_) throw std::invalid_argument("min is above max, so this never holds");
  for (const TestSpec& negated : spec.negated) negated_.emplace_back(name, negated, fields);
}

std::string ValueTest::canonical(const std::string& written) const {
  std::string value = traits_.is_switch ? canonical_switch(written) : field_->canonical(written);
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
  const FieldValue& value = message.get(*field_);
  if (exists_ && *exists_ != static_cast<bool>(value)) return false;
  if (!values_.empty() && !is_listed(value, message)) return false;
  if (has_details_ && !(value && has_details(value))) return false;
  return negated_.empty() || !negated_.front().holds(message);
}

bool ValueTest::is_listed(const FieldValue& value, const Message& message) const {
  return listed_.find(value) || (value && !ranges_.empty() && ranges_.contains(message.owner()->client().address.ip));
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
