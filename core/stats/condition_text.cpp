#include "core/stats/condition_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/join.hpp>
#include <boost/algorithm/string/predicate.hpp>

#include "core/base/ip.h"
#include "core/base/text.h"

namespace culvert {
namespace {

using Phrases = std::vector<std::string>;

constexpr size_t kLongestCondition = 120;
constexpr const char* kLeftOut = "...";

bool has_private_values(std::string_view field) {
  // FIX's tags are those of raw data, secure data and passwords; HL7's field is for security.
  constexpr auto kFields = std::to_array<std::string_view>(
      {"message", "syslog.text", "client.ip", "fix.91", "fix.96", "fix.554", "fix.925", "hl7.MSH.8"});
  constexpr auto kWords = std::to_array<std::string_view>(
      {"pass", "pwd", "secret", "token", "key", "auth", "credential", "cookie", "session", "signature"});
  return std::ranges::count(kFields, field) > 0 ||
         std::ranges::any_of(kWords, [field](std::string_view word) { return boost::icontains(field, word); });
}

// Any field may carry a client's address, also with a port, within other text, or escaped in a regex.
bool holds_address(std::string value) {
  std::erase(value, '\\');
  for (const char* alphabet : {"0123456789.", "0123456789abcdefABCDEF:"}) {
    for (size_t end = 0, start = 0; (start = value.find_first_of(alphabet, end)) != std::string::npos;) {
      end = value.find_first_not_of(alphabet, start);
      const Bytes word = Bytes(value).substr(start, end - start);
      if (IpAddress::parse(word.substr(0, word.find_last_not_of('.') + 1))) return true;
    }
  }
  return false;
}

std::string values_text(const Phrases& values, bool hides) { return hides ? kLeftOut : boost::join(values, ", "); }

std::string test_text(const std::string& field, const TestSpec& test, Disclosure disclosure) {
  Phrases phrases;
  const auto add = [&](std::string_view verb, const Phrases& values) {
    if (values.empty()) return;
    const bool hides =
        disclosure == Disclosure::safe && (has_private_values(field) || std::ranges::any_of(values, holds_address));
    phrases.push_back(fmt::format("{} {} {}", field, verb, values_text(values, hides)));
  };
  add("=", test.values);
  add("starts with", test.prefixes);
  add("contains", test.parts);
  if (test.regex) add("matches", {*test.regex});
  if (test.min) add(">=", {*test.min});
  if (test.max) add("<=", {*test.max});
  if (test.exists) phrases.push_back(field + (*test.exists ? " exists" : " is missing"));
  for (const TestSpec& negated : test.negated) phrases.push_back("not (" + test_text(field, negated, disclosure) + ')');
  return boost::join(phrases, " and ");
}

std::string alternatives_text(const ConditionSpec& when, Disclosure disclosure) {
  Phrases alternatives;
  for (const AlternativeSpec& alternative : when) {
    Phrases phrases;
    for (const auto& [field, test] : alternative.tests) phrases.push_back(test_text(field, test, disclosure));
    if (alternative.chance) phrases.push_back(fmt::format("chance {:g}%", 100 * *alternative.chance));
    alternatives.push_back(boost::join(phrases, " and "));
  }
  return boost::join(alternatives, " or ");
}

std::string disclosed(std::string text, Disclosure disclosure) {
  if (disclosure == Disclosure::all || text.empty()) return text;
  text = printable(Bytes(text).substr(0, 2 * kLongestCondition));
  if (text.size() <= kLongestCondition) return text;
  size_t end = kLongestCondition - Bytes(kLeftOut).size();
  while ((text[end] & 0xc0) == 0x80) --end;  // within a character of UTF-8
  return text.substr(0, end) + kLeftOut;
}

}  // namespace

std::string condition_text(const ConditionSpec& when, Disclosure disclosure) {
  return disclosed(alternatives_text(when, disclosure), disclosure);
}

std::string condition_text(const RouteConditions& conditions, Disclosure disclosure) {
  Phrases phrases;
  const auto add = [&phrases](const char* name, const Phrases& values, bool hides) {
    if (!values.empty()) phrases.push_back(fmt::format("{} = {}", name, values_text(values, hides)));
  };
  Phrases sources;
  for (const Cidr& range : conditions.source) sources.push_back(range.first.to_string() + '-' + range.last.to_string());
  add("sni", conditions.sni, false);
  add("alpn", conditions.alpn, false);
  add("source", sources, disclosure == Disclosure::safe);
  add("prefix", conditions.prefix, disclosure == Disclosure::safe);
  if (!conditions.when.empty()) {
    const std::string when = alternatives_text(conditions.when, disclosure);
    phrases.push_back(phrases.empty() || conditions.when.size() == 1 ? when : '(' + when + ')');
  }
  return disclosed(boost::join(phrases, " and "), disclosure);
}

}  // namespace culvert
