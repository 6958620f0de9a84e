#include "tests/simulation/changeover_plan.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace culvert::sim {
namespace {

using Changed = ChangeoverPlan::Step::Kind;

// The upstreams of two copies of requests, one of replies, and a mirror start with these.
constexpr std::string_view kCopies = "xyz";
constexpr char kMirrorLetter = 'm';

std::string one_of_two(char first_letter, Random& random) { return {first_letter, random.pick({'0', '1'})}; }

std::string draw_options(ChangeoverPlan::Replies replies, Random& random) {
  using enum ChangeoverPlan::Replies;
  const char* const shared = random.pick({"multiplex", "multiplex, connections: 1"});
  if (replies == none) return fmt::format("match: none, mode: {}", random.pick({"connection", "spread", shared}));
  if (replies == as_they_come) return fmt::format("match: any, mode: {}", random.pick({"connection", "spread"}));
  if (random.one_in(3)) return "match: order, mode: connection";
  return fmt::format("match: order, max_in_flight: 4, reply_timeout: 1h, mode: {}", shared);
}

void shuffle_after_stamp(ChangeoverPlan::Steps& steps, Random& random) {
  for (size_t count = steps.size() - 1; count > 1; --count) std::swap(steps[count], steps[1 + random.below(count)]);
}

}  // namespace

ChangeoverPlan::ChangeoverPlan(Random& random)
    : workers(1 + random.below(3)),
      replies(random.pick({Replies::none, Replies::as_they_come, Replies::in_order, Replies::in_order})),
      has_one_source_(random.one_in(3)) {
  for (const char kind : kKinds.substr(0, 3)) options_[kind] = draw_options(replies, random);
  for (const char copy : kCopies) options_[copy] = draw_options(Replies::none, random);
  must_cut_ = !has_one_source_ && replies != Replies::none && options_['a'].ends_with("connection");
  request_versions.push_back(draw_requests(random));
  reply_versions.push_back(draw_replies(random));
}

void ChangeoverPlan::revise(Random& random) {
  if (!random.one_in(4)) request_versions.push_back(draw_requests(random));
  if (random.one_in(2)) reply_versions.push_back(draw_replies(random));
}

ChangeoverPlan::Steps ChangeoverPlan::draw_requests(Random& random) const {
  Steps steps{{Changed::set, 0, fmt::format("Q{}", request_versions.size())}};
  const auto perhaps = [&](Step step) {
    if (random.one_in(2)) steps.push_back(std::move(step));
  };
  for (Step step : Steps{{Changed::set, 0, "S"}, {Changed::set, 'b', "T"}, {Changed::delay}, {Changed::limit}})
    perhaps(std::move(step));
  perhaps({Changed::copy, 0, one_of_two('x', random)});
  perhaps({Changed::copy, 'a', one_of_two('y', random)});
  perhaps({Changed::mirror, 0, one_of_two(kMirrorLetter, random)});
  if (!has_one_source_) {
    for (const char kind : {'b', 'c'}) perhaps({Changed::forward, kind, one_of_two(kind, random)});
    if (must_cut_ || (replies != Replies::none && random.one_in(2))) steps.push_back({Changed::reply, 'r'});
  } else if (replies == Replies::as_they_come) {
    perhaps({Changed::reply, 'r'});
  }
  shuffle_after_stamp(steps, random);
  steps.push_back({Changed::forward, 0, one_of_two('a', random)});
  return steps;
}

ChangeoverPlan::Steps ChangeoverPlan::draw_replies(Random& random) const {
  Steps steps{{Changed::set, 0, fmt::format("R{}", reply_versions.size())}};
  const Steps others{
      {Changed::set, 0, "U"}, {Changed::delay}, {Changed::limit}, {Changed::copy, 0, one_of_two('z', random)}};
  for (const Step& step : others) {
    if (random.one_in(3)) steps.push_back(step);
  }
  shuffle_after_stamp(steps, random);
  return steps;
}

std::vector<std::string> ChangeoverPlan::upstreams() const {
  std::vector<std::string> all{{kMirrorLetter, '0'}, {kMirrorLetter, '1'}};
  for (const auto& entry : options_) all.insert(all.end(), {{entry.first, '0'}, {entry.first, '1'}});
  return all;
}

std::string ChangeoverPlan::address_of(const std::string& upstream) {
  return fmt::format("127.0.0.1:{}", 7000 + (upstream[0] - 'a') * 10 + upstream[1] - '0');
}

std::string ChangeoverPlan::name_in_model(const std::string& upstream) const {
  const bool is_forward = kKinds.find(upstream[0]) != std::string_view::npos;
  return is_forward && options_.at(upstream[0]).ends_with("connection") ? upstream.substr(0, 1) : upstream;
}

std::string ChangeoverPlan::yaml_of(const Steps& steps) const {
  const auto action = [this](const Step& step) -> std::string {
    switch (step.kind) {
      case Changed::forward:
      case Changed::copy:
        return fmt::format("{}: {{to: '{}', {}}}", step.kind == Changed::copy ? "copy" : "forward",
                           address_of(step.text), options_.at(step.text[0]));
      case Changed::reply:
        return "reply: '%{message} own'";
      case Changed::mirror:
        return fmt::format("mirror: {{to: '{}'}}", address_of(step.text));
      case Changed::set:
        return fmt::format("set: {{message: '%{{message}} {}'}}", step.text);
      case Changed::delay:
        return "delay: 20ms";
      case Changed::limit:
        break;
    }
    return "rate_limit: {messages: 60}";
  };
  std::string text = "      - decode: line\n";
  for (const Step& step : steps) {
    const std::string when = step.takes ? fmt::format("when: {{message: {{prefix: {}}}}}, ", step.takes) : "";
    text += fmt::format("      - {{{}{}}}\n", when, action(step));
  }
  return text;
}

std::string ChangeoverPlan::config() const {
  return "listeners:\n  main:\n    listen: 127.0.0.1:9000\n    pipeline:\n" + yaml_of(request_versions.back()) +
         (replies == Replies::none ? "" : "    reply_pipeline:\n" + yaml_of(reply_versions.back()));
}

ChangeoverPlan::Arrivals ChangeoverPlan::arrivals(const std::string& message, size_t requests_version,
                                                  size_t replies_version) const {
  Arrivals all;
  std::string text = message;
  // Returns whether it goes on to the next pipeline, or to the client.
  const auto pass = [&](const Steps& steps) {
    for (const Step& step : steps) {
      if (step.takes && step.takes != text[0]) continue;
      if (step.kind == Changed::set) text += " " + step.text;
      if (step.kind == Changed::reply) all.emplace("client", text + " own");
      if (step.kind == Changed::forward || step.kind == Changed::copy || step.kind == Changed::mirror)
        all.emplace(name_in_model(step.text), text);
      if (step.kind <= Changed::reply) return step.kind == Changed::forward && replies != Replies::none;
    }
    return true;
  };
  if (pass(request_versions.at(requests_version)) && pass(reply_versions.at(replies_version)))
    all.emplace("client", text);
  return all;
}

}  // namespace culvert::sim
