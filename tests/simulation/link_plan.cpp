#include "tests/simulation/link_plan.h"

#include <fmt/core.h>

#include "tests/simulation/promise.h"

namespace culvert::sim {
namespace {

using Matching = LinkPlan::Matching;

std::string link_yaml(const LinkPlan& plan, const char* kind_field) {
  using enum Note::Kind;
  const auto exchange = [&](const Note& note) {
    return fmt::format("send: '{}', expect: '#{}#'", plan.text_of(note), note.number);
  };
  std::string text;
  for (size_t left = plan.sign_on_steps; left-- > 0;) text += "{" + exchange({login, 10 * plan.version + left}) + "}, ";
  if (!text.empty()) text = "open: [" + text + "], ";
  if (plan.heartbeat == ping) text += "heartbeat: {every: 15ms, " + exchange({ping, 1}) + "}, ";
  if (plan.heartbeat == beat) text += "heartbeat: {every: 15ms, send: '" + plan.text_of({beat}) + "'}, ";
  if (plan.has_unsolicited) {
    text += fmt::format("unsolicited: [{{when: {{{0}: T}}, drop: true}}, {{when: {{{0}: A}}, reply: '{1}'}}], ",
                        kind_field, plan.text_of({answer}));
  }
  if (plan.max_requests != SIZE_MAX) text += fmt::format("max_requests: {}, ", plan.max_requests);
  if (plan.max_age != kOff) text += fmt::format("max_age: {}ms, ", plan.max_age / 1ms);
  if (plan.idle_timeout != kOff) text += fmt::format("idle_timeout: {}ms, ", plan.idle_timeout / 1ms);
  return text.empty() ? "" : "    link: {" + text + "}\n";
}

std::string match_yaml(const LinkPlan& plan) {
  if (plan.matching == Matching::none) return "none";
  if (plan.matching == Matching::order) return "order";
  // One byte, so that culvert's ids soon come round to the heartbeat's.
  if (plan.matching == Matching::id) return "{id: {offset: 4, bytes: 1}}";
  if (plan.matching == Matching::list) return "{field: [first, second]}";
  return fmt::format("{{field: {}, rewrite: {}}}", plan.matching == Matching::json ? "json.id" : "tag", plan.rewrites);
}

}  // namespace

LinkPlan LinkPlan::draw(Random& random) {
  using enum Matching;
  const auto draw_tls = [&] {
    return random.one_in(12) ? random.pick({TlsVersion::v1_2, TlsVersion::v1_3}) : TlsVersion::none;
  };
  LinkPlan plan{.matching = random.pick({none, none, order, order, id, json, json, slice, split, list}),
                .trouble = random.pick({Trouble::none, Trouble::none, Trouble::sign_on, Trouble::any, Trouble::any})};
  plan.rewrites = plan.matching == id || (plan.has_ids() && plan.matching != list && random.one_in(2));
  plan.has_odd_replies = !plan.is_one_way() && !random.one_in(3);
  plan.has_unsolicited = random.one_in(2);
  plan.spreads = plan.is_one_way() && random.one_in(2);
  plan.hashes = random.one_in(3);
  plan.retries = random.one_in(3);
  plan.upgrades = random.one_in(2);
  plan.servers = 1 + random.below(3);
  plan.workers = 1 + random.below(3);
  plan.connections = 1 + random.below(3);
  plan.max_in_flight = random.pick({1, 4, 64});
  plan.client_tls = draw_tls();
  plan.server_tls = draw_tls();
  plan.queue_size = (plan.client_tls == TlsVersion::none && plan.server_tls == TlsVersion::none ? 32 : 512)
                    << random.below(6);
  plan.draw_link(random);
  return plan;
}

void LinkPlan::draw_link(Random& random) {
  ++version;
  sign_on_steps = random.below(3);
  heartbeat = random.pick<std::optional<Note::Kind>>({{}, Note::Kind::ping, Note::Kind::ping, Note::Kind::beat});
  max_requests = random.one_in(3) ? 2 + random.below(12) : SIZE_MAX;
  max_age = random.pick<Duration>({kOff, kOff, kOff, 40ms, 120ms});
  idle_timeout = random.pick<Duration>({kOff, kOff, kOff, 10ms, 50ms});
}

std::string LinkPlan::address(size_t server) { return fmt::format("127.0.0.1:{}", 7001 + server); }

std::string LinkPlan::config() const {
  const bool is_json = matching == Matching::json;
  const char* kind_field = is_json ? "json.kind" : "kind";
  std::string text = "upstreams:\n  u:\n    servers: [";
  for (size_t server = 0; server < servers; ++server) text += address(server) + ", ";
  text += fmt::format("]\n    connect_timeout: {}\n", trouble == Trouble::none ? "1h" : "200ms");
  if (hashes) text += "    balance: hash\n    key: {regex: '@(\\d)#'}\n";
  if (server_tls != TlsVersion::none) text += fmt::format("    tls: {{ca: {}}}\n", certificate_file());
  text += link_yaml(*this, kind_field) + "listeners:\n  main:\n    listen: 127.0.0.1:9000\n";
  if (client_tls != TlsVersion::none) text += fmt::format("    tls: {{cert: {0}, key: {0}}}\n", certificate_file());

  text += fmt::format(
      "    pipeline:\n      - decode: {}\n      - fields: {{kind: {{offset: 0, bytes: 1}}, tag: {{{}}},\n"
      "                 first: {{offset: 2, bytes: 1}}, second: {{offset: 3, bytes: 1}}}}\n"
      "      - forward: {{to: u, mode: {}, match: {}, connections: {}, retry: {}",
      is_json                    ? "json"
      : matching == Matching::id ? "{length_field: {length_bytes: 1}}"
                                 : "line",
      matching == Matching::split ? "split: ' ', index: 1" : "offset: 2, bytes: 2", spreads ? "spread" : "multiplex",
      match_yaml(*this), connections, retries);
  if (!is_one_way()) text += fmt::format(", max_in_flight: {}, queue_timeout: 1h", max_in_flight);
  if (!is_one_way() || heartbeat == Note::Kind::ping)
    text += trouble == Trouble::any ? ", reply_timeout: 200ms" : ", reply_timeout: 1h";
  if (has_odd_replies) text += fmt::format(", no_reply: {{{0}: 'n'}}, last_reply: {{{0}: {{not: i}}}}", kind_field);
  return text + "}\n";
}

std::string LinkPlan::text_of(const Note& note) const {
  const char kind = static_cast<char>(note.kind);
  const std::string rest = fmt::format("@{}#{}#{}", note.key(), note.number, std::string(note.number * 7 % 23, '.'));
  return matching == Matching::json ? fmt::format(R"({{"kind":"{}","id":{},"rest":"{}"}})", kind, note.id, rest)
                                    : fmt::format("{} {} {}", kind, note.id, rest);
}

std::string LinkPlan::frame_of(const Note& note) const {
  const std::string text = text_of(note);
  return matching == Matching::id ? static_cast<char>(text.size()) + text : text + "\n";
}

std::optional<Note> LinkPlan::take_note(std::string& stream) const {
  const bool is_json = matching == Matching::json;
  const bool has_length = matching == Matching::id;
  if (is_json) stream.erase(0, stream.find_first_not_of('\n'));
  if (stream.empty()) return std::nullopt;
  const size_t last = has_length ? static_cast<uint8_t>(stream[0]) : stream.find(is_json ? '}' : '\n');
  if (last >= stream.size()) return std::nullopt;
  const std::string text = stream.substr(has_length ? 1 : 0, is_json ? last + 1 : last);
  stream.erase(0, last + 1);

  const size_t rest = text.rfind('@');
  const size_t id = is_json ? 17 : 2;
  const size_t gap = is_json ? 9 : 1;  // between the id and the rest
  require_of(rest > id + gap && rest < text.size() && rest + 3 < text.size(), "messages arrive whole", text);
  Note note{Note::Kind{text[is_json ? 9 : 0]}, std::stoul(text.substr(rest + 3)), text.substr(id, rest - gap - id)};
  require_of(text_of(note) == text, "messages arrive whole", text);
  return note;
}

}  // namespace culvert::sim
