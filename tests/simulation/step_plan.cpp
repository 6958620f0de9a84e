#include "tests/simulation/step_plan.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace culvert::sim {
namespace {

using Drawn = DrawnStep::Kind;

constexpr size_t kWhenForms = 5;

Destination draw_destination(size_t index, bool is_copy, Random& random) {
  using enum culvert::Mode;
  Destination to{.index = index, .is_copy = is_copy, .mode = random.pick({connection, connection, spread, multiplex})};
  const Match answered = to.mode == spread || (to.mode == connection && random.one_in(3)) ? Match::any : Match::order;
  to.match = random.one_in(5) || (is_copy && !random.one_in(3)) ? Match::none : answered;
  if (to.mode == multiplex && random.one_in(2)) to.connections = 1 + random.below(2);
  if (random.one_in(4)) to.end = ';';
  to.has_odd_replies = !is_copy && to.mode == connection && to.match == Match::order && random.one_in(2);
  if (random.one_in(20)) to.tls = random.pick({TlsVersion::v1_2, TlsVersion::v1_3});
  return to;
}

DrawnStep draw_step(Drawn kind, bool has_when, StepPlan& plan, Random& random) {
  DrawnStep step{.kind = kind, .form = random.below(kWhenForms), .destination = plan.destinations.size()};
  while (has_when && (step.takes.empty() || random.one_in(3))) step.takes += kMessageKinds[random.below(6)];
  if (kind == Drawn::close || kind == Drawn::reset) step.takes = kClosingKind;
  if (kind == Drawn::delay) step.delay = random.pick({5ms, 40ms, 200ms, 1500ms});
  if (kind == Drawn::forward || kind == Drawn::copy)
    plan.destinations.push_back(draw_destination(step.destination, kind == Drawn::copy, random));
  return step;
}

std::string when_yaml(const DrawnStep& step) {
  std::string others;
  for (const char kind : std::string(kMessageKinds) + kClosingKind) {
    if (step.takes.find(kind) == std::string::npos) others += kind;
  }
  // Quoted, since YAML may take a letter for a switch.
  const auto list = [](const std::string& kinds) { return fmt::format("['{}']", fmt::join(kinds, "', '")); };
  switch (step.form) {
    case 0:
      return fmt::format("{{kind: {{not: {}}}}}", list(others));
    case 1:
      return fmt::format("{{message: {{regex: '^[{}]'}}, size: {{min: 1}}}}", step.takes);
    case 2:
      return fmt::format("[{{message: {{prefix: '{}'}}}}]", fmt::join(step.takes, "'}}, {message: {prefix: '"));
    default:
      return fmt::format("{{kind: {}}}", list(step.takes));
  }
}

std::string destination_yaml(const Destination& to) {
  using enum culvert::Mode;
  std::string text = fmt::format("to: {}, mode: {}, match: {}", to.name(),
                                 to.mode == connection ? "connection"
                                 : to.mode == spread   ? "spread"
                                                       : "multiplex",
                                 to.match == Match::none  ? "none"
                                 : to.match == Match::any ? "any"
                                                          : "order");
  if (to.mode == multiplex && to.match == Match::order) text += ", max_in_flight: 4, reply_timeout: 1h";
  if (to.connections) text += fmt::format(", connections: {}", *to.connections);
  if (to.end != '\n') text += fmt::format(", encode: {{delimiter: {{end: '{}'}}}}", to.end);
  if (to.has_odd_replies)
    text += fmt::format(", no_reply: {{kind: '{}'}}, last_reply: {{message: {{not: {{contains: more}}}}}}",
                        kUnansweredKind);
  return "{" + text + "}";
}

std::string action_yaml(const DrawnStep& step, const StepPlan& plan, char mark) {
  switch (step.kind) {
    case Drawn::forward:
      return "forward: " + destination_yaml(plan.destinations[step.destination]);
    case Drawn::copy:
      return "copy: " + destination_yaml(plan.destinations[step.destination]);
    case Drawn::reply:
      return "reply: '%{message} own'";
    case Drawn::drop:
      return "drop: true";
    case Drawn::close:
      return "close: true";
    case Drawn::reset:
      return "close: reset";
    case Drawn::set:
      return fmt::format("set: {{message: '%{{message}} {}'}}", mark);
    case Drawn::delay:
      return fmt::format("delay: {}ms", step.delay / 1ms);
    case Drawn::count:
      return "count: {name: seen, by: kind}";
    case Drawn::limit:
      break;
  }
  return "rate_limit: {messages: 40}";
}

// Each `set` adds a mark of its own.
char mark_of(const std::vector<DrawnStep>& steps, const DrawnStep& step, bool is_reply) {
  return static_cast<char>((is_reply ? 'R' : 'A') + (&step - steps.data()));
}

std::string steps_yaml(const StepPlan& plan, bool is_reply) {
  const std::vector<DrawnStep>& steps = is_reply ? plan.replies : plan.requests;
  if (steps.empty()) return "";
  std::string text = is_reply ? "    reply_pipeline:\n      - decode: line\n"
                              : "    pipeline:\n      - decode: line\n      - fields: {kind: {offset: 0, bytes: 1}}\n";
  for (const DrawnStep& step : steps) {
    text += fmt::format("      - {{{}{}}}\n", step.takes.empty() ? "" : "when: " + when_yaml(step) + ", ",
                        action_yaml(step, plan, mark_of(steps, step, is_reply)));
  }
  return text;
}

void follow_steps(const StepPlan& plan, bool is_reply, Fate::Text message, Fate& fate) {
  const std::vector<DrawnStep>& steps = is_reply ? plan.replies : plan.requests;
  for (const DrawnStep& step : steps) {
    if (!step.takes.empty() && step.takes.find(message.text[0]) == std::string::npos) continue;
    if (step.kind == Drawn::set) message.text += std::string{' ', mark_of(steps, step, is_reply)};
    message.delay += step.delay;
    if (step.kind == Drawn::count) ++fate.counts;
    if (step.kind == Drawn::forward || step.kind == Drawn::copy)
      fate.sent.push_back({message.text, message.delay, step.destination});
    if (step.kind == Drawn::reply) fate.replies.push_back({message.text + " own", message.delay, Fate::kOwn});
    if (step.kind == Drawn::close || step.kind == Drawn::reset) fate.closes = step.kind;
    if (step.kind == Drawn::forward && plan.destinations[step.destination].match != Match::none) {
      for (const std::string& reply : plan.destinations[step.destination].replies_to(message.text))
        follow_steps(plan, true, {reply, message.delay, step.destination}, fate);
    }
    if (step.kind < Drawn::copy) return;
  }
  fate.replies.push_back(std::move(message));
}

}  // namespace

std::string Destination::name() const { return fmt::format("u{}", index); }
std::string Destination::address() const { return fmt::format("127.0.0.1:{}", 7001 + index); }

std::vector<std::string> Destination::replies_to(const std::string& request) const {
  const std::string last = request + " from " + name();
  if (has_odd_replies && request[0] == kUnansweredKind) return {};
  if (has_odd_replies && request[0] == kTwiceAnsweredKind) return {request + " more", last};
  return {last};
}

StepPlan StepPlan::draw(Random& random) {
  using enum DrawnStep::Kind;
  StepPlan plan{.workers = 1 + random.below(3)};
  for (size_t left = random.below(7); left > 0; --left) {
    const Drawn kind =
        random.one_in(6)
            ? random.pick({close, reset})
            : random.pick({forward, forward, forward, reply, reply, drop, copy, copy, set, delay, delay, count, limit});
    plan.requests.push_back(draw_step(kind, kind < copy || random.one_in(2), plan, random));
  }
  plan.requests.push_back(draw_step(random.one_in(4) ? random.pick({reply, drop}) : forward, false, plan, random));
  const bool has_replies = std::ranges::any_of(
      plan.destinations, [](const Destination& to) { return !to.is_copy && to.match != Match::none; });
  for (size_t left = has_replies ? random.below(4) : 0; left > 0; --left)
    plan.replies.push_back(
        draw_step(random.pick({set, set, delay, delay, count, copy, limit}), random.one_in(3), plan, random));

  if (random.one_in(10)) plan.client_tls = random.pick({TlsVersion::v1_2, TlsVersion::v1_3});
  const bool has_tls = plan.client_tls != TlsVersion::none ||
                       std::ranges::any_of(plan.destinations, [](auto& to) { return to.tls != TlsVersion::none; });
  plan.queue_size = has_tls ? 128 << random.below(5) : 8 << random.below(8);
  plan.trouble = random.pick({Trouble::none, Trouble::none, Trouble::outages, Trouble::resets, Trouble::any});
  plan.upgrades = random.one_in(2);
  return plan;
}

std::string StepPlan::config() const {
  std::string text = destinations.empty() ? "" : "upstreams:\n";
  for (const Destination& to : destinations) {
    text += fmt::format("  {}: {{servers: [{}]{}}}\n", to.name(), to.address(),
                        to.tls == TlsVersion::none ? "" : fmt::format(", tls: {{ca: {}}}", certificate_file()));
  }
  text += "listeners:\n  main:\n    listen: 127.0.0.1:9000\n";
  if (client_tls != TlsVersion::none) text += fmt::format("    tls: {{cert: {0}, key: {0}}}\n", certificate_file());
  return text + steps_yaml(*this, false) + steps_yaml(*this, true);
}

Fate StepPlan::fate_of(const std::string& message) const {
  Fate fate;
  follow_steps(*this, false, {message, {}}, fate);
  return fate;
}

bool StepPlan::takes_turns(size_t source) const {
  const auto is_ordered = [](const Destination& to) { return !to.is_copy && to.match == Match::order; };
  return source == Fate::kOwn ? std::ranges::any_of(destinations, is_ordered) : is_ordered(destinations[source]);
}

}  // namespace culvert::sim
