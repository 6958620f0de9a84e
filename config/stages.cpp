#include "config/stages.h"

#include <boost/algorithm/string/replace.hpp>

#include "config/forward.h"
#include "core/pipeline/stages/filter.h"
#include "core/pipeline/stages/mirror.h"
#include "core/pipeline/stages/rate_limit.h"
#include "core/pipeline/stages/replace.h"

namespace culvert::config {
namespace {

constexpr int64_t kHighestRate = int64_t{1} << 40;

// Reads `options`, and makes a stage of them. `make` may throw std::invalid_argument, with words for the user.
template <class Options, class Make>
Type<StagePointer> stage(Type<Options> options, Make make) {
  return then(options, [make](const Options& read, const Value&) -> StagePointer { return make(read); });
}

Type<StagePointer> filter(Filter::Action action) {
  return stage(regex(), [action](const std::string& pattern) { return std::make_shared<Filter>(action, pattern); });
}

// Bytes in hex stand for themselves, even a backslash.
Type<std::string> replacement() {
  return then(any_bytes(), [](const std::string& read, const Value& value) {
    return value.is(Node::Kind::map) ? boost::algorithm::replace_all_copy(read, "\\", "\\\\") : read;
  });
}

Type<StagePointer> replace() {
  struct Options {
    std::string regex;
    std::string with;
  };
  const auto options = section<Options>({
      {"regex", &Options::regex, regex(), "What to find, in RE2 syntax.", Need::required},
      {"with", &Options::with, replacement(), "What to put in its place. \\1 names a group.", Need::required},
  });
  return stage(options, [](const Options& read) { return std::make_shared<Replace>(read.regex, read.with); });
}

Type<StagePointer> rate_limit() {
  using Scope = RateLimit::Scope;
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
    return read.messages > 0 ? std::make_shared<RateLimit>(RateLimit::Unit::messages, read.messages, read.per)
                             : std::make_shared<RateLimit>(RateLimit::Unit::bytes, read.bytes, read.per);
  });
}

Type<StagePointer> mirror() {
  struct Options {
    Target to;
  };
  const auto options =
      section<Options>({{"to", &Options::to, target(), "The name of an upstream, or one address.", Need::required}},
                       [](const Options& read, Fields& fields) { refuse_message_key(read.to, fields); });
  return stage(options, [](const Options& read) { return std::make_shared<Mirror>(read.to.name); });
}

}  // namespace

std::vector<Variant<StagePointer>> stages() {
  return {
      {"drop", filter(Filter::Action::drop), "Discards the messages that this regex matches."},
      {"keep", filter(Filter::Action::keep), "Discards the messages that this regex does not match."},
      {"replace", replace(), "Rewrites every match of a regex."},
      {"rate_limit", rate_limit(), "Pauses reading to keep to a rate. It drops nothing."},
      {"mirror", mirror(), "Sends a copy to another upstream, and discards its replies."},
  };
}

}  // namespace culvert::config
