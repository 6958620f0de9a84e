#include "config/stages.h"

#include <fmt/core.h>

#include <boost/algorithm/string/replace.hpp>

#include "config/context.h"
#include "config/field_names.h"
#include "config/scripts.h"
#include "core/pipeline/regex.h"

namespace culvert::config {
namespace {

constexpr int64_t kHighestRate = int64_t{1} << 40;
constexpr int64_t kMostCountedValues = 100'000;
constexpr size_t kLongestCounterName = 255;

// Reads `options`, from which `make` gives the stage's spec.
template <class Options, class Make = std::identity>
Type<CheckedStage> stage(Type<Options> options, Make make = {}) {
  return then(options, [make](const Options& read, const Value& value) {
    const StageSpec spec = make(read);
    const StepScope& scope = value.context().scope;
    return CheckedStage{spec, compile_stage(spec, {.fields = scope.fields, .protocol = scope.protocol}).traits};
  });
}

Type<CheckedStage> filter(FilterSpec::Action action) {
  return stage(regex(), [action](const std::string& pattern) { return FilterSpec{action, pattern}; });
}

// A value that may also be the switch `true`.
template <class T>
Type<T> or_true(T meaning, Type<T> other) {
  return {schema::any_of(other.schema, R"({"const":true})"), [meaning, read = other.read](const Value& value) {
            if (!value.flag() || !value.is_unquoted()) return read(value);
            if (value.flag() == false)
              value.fail("cannot be switched off; remove the step, or quote the word to mean it as text");
            return meaning;
          }};
}

// Its other words for a switch have always been regexes.
Type<CheckedStage> drop() {
  const Type<CheckedStage> matching = filter(FilterSpec::Action::drop);
  return {
      or_true({}, matching).schema, [read = matching.read](const Value& value) {
        if (!value.flag() || !value.is_unquoted()) return read(value);
        if (value.is_word("true")) return CheckedStage{DropSpec()};
        value.warn("this is a regex, and only the word true drops every message; put it in quotes if that is meant");
        return read(value);
      }};
}

Type<CheckedStage> close() {
  return stage(or_true(CloseSpec(), one_of<CloseSpec>({{"true", {false}}, {"reset", {true}}})));
}

Type<CheckedStage> reply() {
  return stage(template_text(), [](const TemplateSpec& text) { return ReplySpec{text}; });
}

Type<CheckedStage> reject() {
  return stage(or_true(TemplateSpec(), template_text()), [](const TemplateSpec& text) { return RejectSpec{text}; });
}

Assignment::Type type_of(const Value& value) {
  static const Regex kJsonNumber(R"(^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$)");
  const bool is_flag = value.is_word("true") || value.is_word("false");
  const bool is_typed = is_flag || (value.is(Node::Kind::scalar) && kJsonNumber.found_in(value.text()));
  if (!is_typed || !value.is_unquoted()) return Assignment::Type::text;
  return is_flag ? Assignment::Type::flag : Assignment::Type::number;
}

Type<CheckedStage> set() {
  const Type<TemplateSpec> text = template_text();
  const auto read = [read_text = text.read](const Value& value) {
    const std::vector<Value> members = value.members("a map from each field to its new value");
    if (members.empty()) value.fail("there is no field in it");
    SetSpec spec;
    read_each(members, [&](const Value& member) {
      Assignment one{std::string(member.name()), {}, type_of(member)};
      check_field(one.field, member, member.entry().at);
      if (one.field == kMessageField && members.size() > 1)
        member.fail("replaces every other field; give it a step of its own");
      one.value = one.type == Assignment::Type::flag ? TemplateSpec{{lower(member.text())}} : read_text(member);
      compile_stage(SetSpec{{one}}, {.fields = member.context().scope.fields});
      spec.assignments.push_back(std::move(one));
    });
    return spec;
  };
  return stage(Type<SetSpec>{schema::map_of(schema::any_of(text.schema, R"({"type":"boolean"})")), read});
}

Type<CheckedStage> delay_step() {
  const auto fixed = then(delay(), [](Duration wait, const Value&) { return DelaySpec{wait, wait}; });
  const auto range = section<DelaySpec>(
      {
          {"min", &DelaySpec::min, delay(), "The shortest wait. Default: 0s."},
          {"max", &DelaySpec::max, delay(), "The longest wait.", Need::required},
      },
      [](const DelaySpec& read, Fields& fields) {
        if (fields.sound() && read.max < read.min) fields.refuse("max", "is less than min");
      });
  return stage(scalar_or_map(fixed, range));
}

Type<CheckedStage> count() {
  const auto name = then(text(), [](std::string read, const Value& value) {
    if (read.size() > kLongestCounterName) value.fail_expecting(fmt::format("at most {} bytes", kLongestCounterName));
    return read;
  });
  return stage(section<CountSpec>({
      {"name", &CountSpec::name, name, "The metric's label \"name\".", Need::required},
      {"by", &CountSpec::by, field_name(), "The field that gives the label \"value\"."},
      {"max_values", &CountSpec::max_values, integer(1, kMostCountedValues),
       "Further values count as \"other\". Default: 100."},
  }));
}

// Bytes in hex stand for themselves, even a backslash.
Type<std::string> replacement() {
  return then(any_bytes(), [](const std::string& read, const Value& value) {
    return value.is(Node::Kind::map) ? boost::algorithm::replace_all_copy(read, "\\", "\\\\") : read;
  });
}

Type<CheckedStage> replace() {
  return stage(section<ReplaceSpec>({
      {"regex", &ReplaceSpec::regex, regex(), "What to find, in RE2 syntax.", Need::required},
      {"with", &ReplaceSpec::with, replacement(), "What to put in its place. \\1 names a group.", Need::required},
  }));
}

Type<CheckedStage> rate_limit() {
  using Scope = RateLimitSpec::Scope;
  struct Options {
    uint64_t messages = 0;
    uint64_t bytes = 0;
    Scope per = Scope::connection;
  };
  const auto options = section<Options>(
      {
          {"messages", &Options::messages, integer(1, kHighestRate), "So many messages a second."},
          {"bytes", &Options::bytes, size(1, kHighestRate), "So many bytes a second."},
          {"per", &Options::per, one_of<Scope>({{"connection", Scope::connection}, {"listener", Scope::listener}}),
           "Who shares the allowance. Default: connection."},
      },
      [](Options&, Fields& fields) {
        if (fields.has("messages") != fields.has("bytes")) return;
        fields.refuse("bytes", R"(give either "messages" or "bytes"; to limit both, write two stages)");
      });
  return stage(options, [](const Options& read) {
    return read.messages > 0 ? RateLimitSpec{read.messages, RateLimitSpec::Unit::messages, read.per}
                             : RateLimitSpec{read.bytes, RateLimitSpec::Unit::bytes, read.per};
  });
}

}  // namespace

std::vector<Variant<CheckedStage>> stages() {
  return {
      {"drop", drop(), "Discards the messages that this regex matches, or with true, all."},
      {"keep", filter(FilterSpec::Action::keep), "Discards the messages that this regex does not match."},
      {"replace", replace(), "Rewrites every match of a regex."},
      {"rate_limit", rate_limit(), "Pauses reading to keep to a rate. It drops nothing."},
      {"set", set(), "Changes the message, or fields of it."},
      {"reply", reply(), "Answers the client with this template, in place of a server."},
      {"reject", reject(), "Answers the client with its protocol's own refusal."},
      {"close", close(), "Closes the client, after the earlier messages."},
      {"delay", delay_step(), "Holds each message for so long, as a slow line would."},
      {"count", count(), "Counts messages in the metric culvert_counted_total."},
      {"script", stage(script_step()), "Runs the handlers of this Lua file."},
  };
}

}  // namespace culvert::config
