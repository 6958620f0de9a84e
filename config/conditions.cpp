#include "config/conditions.h"

#include <fmt/core.h>

#include "config/context.h"
#include "core/pipeline/value_test.h"

namespace culvert::config {
namespace {

constexpr const char* kTestReference = R"({"$ref":"#/$defs/test"})";

// YAML has True and TRUE too, and JSON has not.
Type<std::string> test_value() {
  const Type<std::string> any = then(any_bytes(), [](const std::string& read, const Value& value) {
    const bool is_switch = (value.is_word("true") || value.is_word("false")) && read != lower(read);
    return is_switch && value.is_unquoted() ? lower(read) : read;
  });
  return {schema::any_of(any.schema, R"({"type":["boolean","null"]})"), [read = any.read](const Value& value) {
            if (value.is(Node::Kind::map) && value.entry().node->find("hex") == nullptr) {
              value.fail("a list holds only values; for one of several tests, make when a list of maps");
            }
            return value.is(Node::Kind::null) ? "null" : read(value);
          }};
}

const Type<TestSpec>& value_test();

Type<TestSpec> detailed_test() {
  const Type<std::vector<TestSpec>> negated{kTestReference,
                                            [](const Value& value) { return std::vector{value_test().read(value)}; }};
  return section<TestSpec>(
      {
          {"prefix", &TestSpec::prefixes, list_of(bytes()), "The field starts with this, or with one of these."},
          {"contains", &TestSpec::parts, list_of(bytes()), "The field has this in it, or one of these."},
          {"regex", &TestSpec::regex, regex(), "This matches somewhere in the field."},
          {"min", &TestSpec::min, text(), "The field is a number, and at least this."},
          {"max", &TestSpec::max, text(), "The field is a number, and at most this."},
          {"exists", &TestSpec::exists, boolean(), "Whether the message has the field."},
          {"not", &TestSpec::negated, negated, "This test fails, as it does for a missing field."},
      },
      [](const TestSpec& test, Fields& fields) {
        if (fields.sound() && test == TestSpec()) fields.refuse("prefix", "the test is empty");
      });
}

const Type<TestSpec>& value_test() {
  static const Type<TestSpec> kTest = [] {
    const auto values = list_of(test_value());
    const auto details = detailed_test();
    const auto read = [listed = values.read, detailed = details.read](const Value& value) {
      const bool is_detailed = value.is(Node::Kind::map) && value.entry().node->find("hex") == nullptr;
      return is_detailed ? detailed(value) : TestSpec{.values = listed(value)};
    };
    return shared("test", Type<TestSpec>{schema::any_of(values.schema, details.schema), read});
  }();
  return kTest;
}

double read_chance(const Value& value) {
  const std::string_view text = value.text();
  const std::string_view digits = text.substr(0, text.find_last_not_of(" %") + 1);
  const std::optional<long double> percent = text.ends_with('%') ? parse_number(digits) : std::nullopt;
  if (!percent || *percent < 0 || *percent > 100) value.fail_expecting("a percentage from 0% to 100%");
  return static_cast<double>(*percent / 100);
}

AlternativeSpec read_alternative(const Value& map) {
  const std::vector<Value> members = map.members("a map from fields to tests, such as {json.level: error}");
  if (members.empty()) map.fail("there is no test in it");
  AlternativeSpec alternative;
  read_each(members, [&](const Value& member) {
    const std::string name(member.name());
    if (name == "not") member.fail("goes inside a field's test, as in {json.level: {not: debug}}");
    if (lower(name) == "chance") {
      alternative.chance = read_chance(member);
      return;
    }
    const bool is_known = check_field(name, member, member.entry().at);
    TestSpec& test = alternative.tests.emplace_back(name, value_test().read(member)).second;
    if (!is_known) return;
    FieldSet& fields = fields_in_scope(member);
    if (const std::optional<bool> flag = member.flag(); flag && fields.at(name)->traits().is_switch) {
      test.values = {std::string(FieldValue::boolean(*flag).bytes)};
    }
    const ValueTest checked(name, test, fields);
  });
  return alternative;
}

}  // namespace

Type<ConditionSpec> condition() {
  const Schema schema([] {
    return fmt::format(
        R"({{"type":"object","minProperties":1,"properties":{{"chance":{{"type":"string"}}}},"additionalProperties":{}}})",
        value_test().schema.text());
  });
  return shared("condition", list_of(Type<AlternativeSpec>{schema, read_alternative}));
}

}  // namespace culvert::config
