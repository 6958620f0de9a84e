#include "tests/simulation/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "tests/simulation/messages.h"

namespace culvert::sim {
namespace {

using StepKind = Step::Kind;

Framing draw_output(Random& random, bool needs_length_prefix) {
  Framing framing = needs_length_prefix ? Framing::draw_length_prefix(random) : Framing::draw(random);
  if (framing.form == Framing::Form::counted_or_line) framing.form = Framing::Form::counted;
  return framing;
}

void draw_steps(Plan& plan, PipelinePlan& pipeline, Random& random) {
  using enum Step::Kind;
  for (auto count = random.pick<size_t>({0, 0, 1, 2, 3, 4}); count > 0; --count) {
    // A rate limit tends to come last, so that the steps before it would show if a waiting message ran them again.
    const StepKind kind = !pipeline.decodes ? random.pick({mirror, limit_bytes})
                          : count == 1 && random.one_in(2)
                              ? random.pick({limit_messages, limit_bytes})
                              : random.pick({drop, replace, replace, mirror, mirror, limit_messages});
    if (kind == drop && pipeline.is_reply && plan.match == Match::order) continue;  // `check` refuses it
    pipeline.steps.push_back({kind, kind == mirror ? ++plan.mirrors : 0});
  }
}

// An id needs a fixed offset and may hold any byte, so its servers use a length prefix.
void draw_pipelines(Plan& plan, Random& random) {
  const bool has_id = plan.match == Match::id;
  PipelinePlan& requests = plan.requests;
  requests.decodes = plan.mode != Mode::bytes;
  requests.encodes = requests.decodes && !random.one_in(3);
  requests.in = has_id && !requests.encodes ? Framing::draw_length_prefix(random) : Framing::draw(random);
  requests.out = requests.encodes ? draw_output(random, has_id) : requests.in;
  draw_steps(plan, requests, random);

  PipelinePlan& replies = plan.replies;
  plan.has_reply_pipeline = plan.mode != Mode::echo && !plan.is_one_way() && random.one_in(2);
  if (!plan.has_reply_pipeline) {
    replies.decodes = requests.encodes || !plan.is_dedicated();
    replies.in = requests.out;
    replies.out = plan.mode == Mode::echo ? requests.out : requests.in;
    return;
  }
  replies.decodes = !plan.is_dedicated() || !random.one_in(4);
  replies.encodes = replies.decodes && !random.one_in(3);
  replies.in = has_id ? Framing::draw_length_prefix(random) : Framing::draw(random);
  replies.out = replies.encodes ? draw_output(random, false) : replies.in;
  draw_steps(plan, replies, random);
}

// Handshakes take most of the time of a run, so few seeds have them.
void draw_tls(Plan& plan, Random& random) {
  if (!random.one_in(4)) return;
  const auto version = [&random] { return random.one_in(3) ? TlsVersion::v1_2 : TlsVersion::v1_3; };
  const size_t sides = plan.mode == Mode::echo ? 0 : random.below(3);
  if (sides != 1) plan.client_tls = version();
  if (sides != 0) plan.server_tls = version();
  if (plan.mirrors > 0 && random.one_in(4)) plan.mirror_tls = version();
  plan.servers_omit_close_notify = plan.server_tls != TlsVersion::none && random.one_in(3);
}

void draw_sizes(Plan& plan, Random& random) {
  if (random.one_in(5)) {
    plan.largest_message = random.pick<size_t>({4000, 60'000});
    plan.queue_size = random.pick({2 * kKiB, 8 * kKiB, 128 * kKiB});
    if (!random.one_in(3)) plan.memory_limit = random.pick({64 * kKiB, 128 * kKiB, 256 * kKiB});
    return;
  }
  plan.largest_message = 60;
  // Through the smallest queues, a handshake would outlast the faults.
  const bool has_tls = plan.client_tls != TlsVersion::none || plan.server_tls != TlsVersion::none;
  plan.queue_size = has_tls ? 64 << random.below(6) : 8 << random.below(8);
}

void draw_mode(Plan& plan, Random& random) {
  using enum Mode;
  plan.mode = random.one_in(25) ? echo : random.pick({bytes, framed, spread, spread, multiplex, multiplex, multiplex});
  if (plan.mode == framed && random.one_in(5)) plan.match = Match::none;
  if (plan.mode == spread && !random.one_in(3)) plan.match = Match::none;
  if (plan.mode == multiplex) plan.match = random.pick({Match::none, Match::order, Match::id});
  plan.servers_answer = !plan.is_one_way() || random.one_in(3);
}

void draw_delivery(Plan& plan, Random& random) {
  if (!plan.keeps_books()) return;
  plan.retries = random.one_in(3);
  plan.has_proxy_header = plan.mode == Mode::spread && random.one_in(4);
  // No real buffer is so small that the header hides its window from a new link.
  if (plan.has_proxy_header) plan.queue_size = std::max<size_t>(plan.queue_size, 128);
  plan.has_queue = plan.is_one_way() && !plan.has_proxy_header && random.one_in(2);
  plan.has_queue_timeout = !plan.has_queue && random.one_in(6);
  if (plan.has_queue) plan.memory_limit.reset();  // it reads further ahead than these limits allow
  if (random.one_in(plan.has_queue ? 2 : 6)) plan.servers = 1;
  if (plan.mode != Mode::multiplex) return;
  if (random.one_in(2)) plan.connections = 1 + random.below(2);
  plan.has_request_gap = random.one_in(3);
  if (!plan.is_one_way() && !random.one_in(3)) plan.max_in_flight = random.pick<size_t>({1, 3, 4});
}

// To wait for a peer that has vanished or paused takes many steps, and far more with health checks.
void draw_faults(Plan& plan, Random& random) {
  using enum Faults;
  if (plan.is_dedicated()) plan.server_faults = random.pick({none, none, any});
  if (plan.keeps_books()) plan.server_faults = random.pick({none, none, orderly, any, any});
  for (bool* flag : {&plan.clients_fail, &plan.mirrors_fail, &plan.drains}) *flag = random.one_in(3);
  for (bool* flag : {&plan.stalls, &plan.reloads, &plan.upgrades}) *flag = random.one_in(2);
  plan.peers_vanish = random.one_in(plan.checked ? 40 : 8);
  plan.pauses = !plan.checked && random.one_in(20);
  // A stop may come before anything could show that a server has vanished.
  plan.restarts = random.one_in(plan.has_queue ? 2 : 6) && !plan.peers_vanish;
  plan.crashes = plan.restarts && random.one_in(plan.has_queue ? 2 : 6);
  plan.evicts = plan.keeps_books() && plan.server_faults == any && random.one_in(5);
  plan.queue_fills = plan.has_queue && random.one_in(3);
}

// It goes after the mark, so a second pass would add it again.
std::string insertion(const PipelinePlan& pipeline) { return pipeline.is_reply ? "R0" : "Q0"; }

char drop_mark(const PipelinePlan& pipeline) { return pipeline.is_reply ? kDropReplyMark : kDropRequestMark; }

std::string step_yaml(const Plan& plan, const PipelinePlan& pipeline, const Step& step) {
  switch (step.kind) {
    case StepKind::drop:
      return fmt::format("drop: '{}'", drop_mark(pipeline));
    case StepKind::replace:
      return fmt::format("replace: {{regex: '{0}', with: '{0}{1}'}}", kReplaceMark, insertion(pipeline));
    case StepKind::mirror:
      return fmt::format("mirror: {{to: {}}}", upstream_name(step.outlet));
    case StepKind::limit_bytes:
      return fmt::format("rate_limit: {{bytes: {}}}", plan.largest_message > 1000 ? "200KiB" : "2KiB");
    case StepKind::limit_messages:
      break;
  }
  return fmt::format("rate_limit: {{messages: {}}}", kMessageRate);
}

std::string match_yaml(const Plan& plan) {
  if (plan.match != Match::id) return plan.is_one_way() ? "none" : plan.match == Match::order ? "order" : "any";
  return fmt::format("{{id: {{offset: {}, reply_offset: {}, bytes: {}}}}}", plan.requests.out.prefix + kIdOffset,
                     plan.replies.in.prefix + kIdOffset, kIdBytes);
}

std::string destination_yaml(const Plan& plan) {
  if (plan.mode == Mode::echo) return "echo";
  if (plan.is_dedicated()) return plan.is_one_way() ? "forward: {to: pool, match: none}" : "forward: {to: pool}";
  const bool has_requests = plan.mode == Mode::multiplex && !plan.is_one_way();
  std::string options =
      fmt::format("mode: {}, match: {}", plan.mode == Mode::spread ? "spread" : "multiplex", match_yaml(plan));
  if (plan.connections) options += fmt::format(", connections: {}", *plan.connections);
  if (plan.max_in_flight) options += fmt::format(", max_in_flight: {}", *plan.max_in_flight);
  if (plan.has_request_gap) options += ", request_gap: 2ms";
  if (plan.retries) options += ", retry: true";
  if (has_requests) options += plan.servers_fail() ? ", reply_timeout: 2s" : ", reply_timeout: 1h";
  if (plan.has_queue_timeout) {
    options += ", queue_timeout: 300ms";
  } else if (has_requests && !plan.servers_fail()) {
    options += ", queue_timeout: 1h";
  }
  return fmt::format("forward: {{to: pool, {}}}", options);
}

std::string pipeline_yaml(const Plan& plan, const PipelinePlan& pipeline, size_t revision) {
  std::vector<std::string> steps;
  if (pipeline.decodes) steps.push_back(fmt::format("decode: {}", pipeline.in.yaml));
  for (const Step& step : pipeline.steps) steps.push_back(step_yaml(plan, pipeline, step));
  // Reloads move a step that has no effect among the others, so open connections change their pipelines amid the
  // faults.
  if (revision % (pipeline.is_reply ? 2 : 3) != 0) {
    steps.insert(steps.end() - static_cast<ptrdiff_t>(revision % (pipeline.steps.size() + 1)),
                 pipeline.decodes ? "replace: {regex: '^never$', with: ''}" : "delay: 1ms");
  }
  if (!pipeline.is_reply) steps.push_back(destination_yaml(plan));
  if (pipeline.encodes) steps.push_back(fmt::format("encode: {}", pipeline.out.yaml));
  return fmt::format("[{}]", fmt::join(steps, ", "));
}

std::string listener_yaml(const Plan& plan, size_t revision) {
  std::string text = fmt::format("    keepalive: {}s\n    handshake_timeout: 30s\n", kKeepalive / 1s - revision % 2);
  if (plan.routed) text += "    routes: [{prefix: never, pipeline: [echo]}]\n";
  text += fmt::format("    pipeline: {}\n", pipeline_yaml(plan, plan.requests, revision));
  if (plan.has_reply_pipeline) {
    text += fmt::format("    reply_pipeline: {}\n", pipeline_yaml(plan, plan.replies, revision));
  }
  return text;
}

// A server that only stalls in its handshake has not failed, so it gets all the time that it wants.
std::string upstream_tls_yaml(TlsVersion tls, bool may_fail) {
  if (tls == TlsVersion::none) return "";
  return fmt::format(", tls: {{ca: {}}}{}", certificate_file(), may_fail ? "" : ", connect_timeout: 1h");
}

std::string health_yaml(const Plan& plan) {
  if (!plan.checked) return "";
  if (plan.server_tls == TlsVersion::none) return ", health: {interval: 200ms, rise: 1, fall: 1}";
  return fmt::format(", health: {{interval: 2s, timeout: {}, rise: 1, fall: 1}}", plan.servers_fail() ? "1s" : "1h");
}

}  // namespace

std::string server_address(size_t server) { return fmt::format("127.0.0.1:{}", 7001 + server); }
std::string mirror_address(size_t outlet) { return fmt::format("127.0.0.1:{}", 7100 + outlet); }
std::string upstream_name(size_t outlet) { return outlet == 0 ? "pool" : fmt::format("mirror{}", outlet); }

bool PipelinePlan::has(Step::Kind kind) const { return std::ranges::count(steps, kind, &Step::kind) > 0; }

Plan Plan::draw(Random& random) {
  Plan plan;
  draw_mode(plan, random);
  draw_pipelines(plan, random);
  // No message starts as both JSON and syslog.
  for (Framing* framing : {&plan.requests.in, &plan.requests.out, &plan.replies.in, &plan.replies.out}) {
    if (framing->form == Framing::Form::json && plan.has_syslog())
      *framing = {"line", Framing::Form::delimited, 0, "", "\n"};
  }
  draw_tls(plan, random);
  draw_sizes(plan, random);
  plan.workers = 1 + random.below(3);
  plan.balance = random.pick({"round_robin", "least", "hash"});
  if (plan.mode == Mode::spread && plan.balance == "hash" && random.one_in(2)) plan.balance += ", key: {regex: 'i(.)'}";
  for (bool* flag : {&plan.routed, &plan.checked}) *flag = random.one_in(3);
  draw_delivery(plan, random);
  draw_faults(plan, random);
  return plan;
}

std::string Plan::config(const Revision& revision) const {
  std::vector<std::string> listed;
  for (size_t server = 0; server < servers; ++server) {
    if (revision.listed[server]) listed.push_back(server_address(server));
  }
  std::string text = memory_limit ? fmt::format("memory_limit: {}\n", *memory_limit) : "";
  text +=
      fmt::format("upstreams:\n  pool: {{servers: [{}], balance: {}{}{}{}{}{}}}\n", fmt::join(listed, ", "), balance,
                  health_yaml(*this), upstream_tls_yaml(server_tls, servers_fail()), evicts ? ", on_down: close" : "",
                  has_proxy_header ? ", proxy_protocol: v1" : "", has_queue ? ", queue: {path: /pool.queue}" : "");
  for (size_t outlet = 1; outlet <= mirrors; ++outlet) {
    text += fmt::format("  {}: {{servers: [{}]{}}}\n", upstream_name(outlet), mirror_address(outlet),
                        upstream_tls_yaml(mirror_tls, mirrors_fail));
  }
  const std::string listener = listener_yaml(*this, revision.number);
  text += "listeners:\n  main:\n    listen: 127.0.0.1:9000\n" + listener;
  if (client_tls != TlsVersion::none) {
    text += fmt::format("  secure:\n    listen: 127.0.0.1:9443\n    tls: {{cert: {0}, key: {0}}}\n{1}",
                        certificate_file(), listener);
  }
  return text;
}

std::optional<std::string> Plan::apply(const PipelinePlan& pipeline, std::string message, size_t steps) const {
  for (const Step& step : std::span(pipeline.steps).first(std::min(steps, pipeline.steps.size()))) {
    if (step.kind == StepKind::drop && message.find(drop_mark(pipeline)) != std::string::npos) return std::nullopt;
    const size_t mark = step.kind == StepKind::replace ? message.find(kReplaceMark) : std::string::npos;
    if (mark != std::string::npos) message.insert(mark + 1, insertion(pipeline));
  }
  return message;
}

const PipelinePlan& Plan::pipeline_of(size_t outlet) const {
  const size_t mirrors_of_requests = std::ranges::count(requests.steps, StepKind::mirror, &Step::kind);
  return outlet <= mirrors_of_requests ? requests : replies;
}

bool Plan::has_syslog() const {
  return requests.in.yaml == "syslog" || requests.out.yaml == "syslog" || replies.in.yaml == "syslog" ||
         replies.out.yaml == "syslog";
}

bool Plan::carries_any_byte() const {
  return requests.in.carries_any_byte() && requests.out.carries_any_byte() && replies.in.carries_any_byte() &&
         replies.out.carries_any_byte();
}

}  // namespace culvert::sim
