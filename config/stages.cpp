#include "config/stages.h"

#include <boost/algorithm/string/replace.hpp>

namespace culvert::config {
namespace {

constexpr int64_t kHighestRate = int64_t{1} << 40;

// Reads `options`, from which `make` gives the stage's spec.
template <class Options, class Make = std::identity>
Type<CheckedStage> stage(Type<Options> options, Make make = {}) {
  return then(options, [make](const Options& read, const Value&) {
    const StageSpec spec = make(read);
    return CheckedStage{spec, compile_stage(spec, {}).traits.needs_messages};
  });
}

Type<CheckedStage> filter(FilterSpec::Action action) {
  return stage(regex(), [action](const std::string& pattern) { return FilterSpec{action, pattern}; });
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
      {"drop", filter(FilterSpec::Action::drop), "Discards the messages that this regex matches."},
      {"keep", filter(FilterSpec::Action::keep), "Discards the messages that this regex does not match."},
      {"replace", replace(), "Rewrites every match of a regex."},
      {"rate_limit", rate_limit(), "Pauses reading to keep to a rate. It drops nothing."},
  };
}

}  // namespace culvert::config
