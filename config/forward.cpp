#include "config/forward.h"

#include <fmt/core.h>

#include "config/conditions.h"
#include "config/context.h"

namespace culvert::config {
namespace {

struct MatchDraft : FieldMatchSpec {
  MatchRule id;
};

void finish_match(MatchDraft& match, Fields& fields) {
  if (fields.has("id") == fields.has("field")) return fields.refuse("id", R"(give either "id" or "field")");
  for (const std::string_view key : {"reply_field", "rewrite"}) {
    if (fields.has(key) && !fields.has("field")) fields.refuse(key, R"(goes with "field")");
  }
  if (!fields.sound() || !fields.has("field")) return;
  if (!fields.has("reply_field")) match.reply_fields = match.fields;
  if (match.reply_fields.size() != match.fields.size()) {
    fields.refuse("reply_field", R"(must name as many fields as "field" does)");
  }
  if (match.fields.size() > 1 && match.rewrite) {
    if (fields.has("rewrite")) fields.refuse("rewrite", "a key of several fields cannot be rewritten");
    match.rewrite = false;
  }
  for (const std::string& name : {match.fields.front(), match.reply_fields.front()}) {
    if (!match.rewrite) break;
    // A field that a script step sets is refused later, for a better reason.
    const FieldTraits traits = fields_in_scope(fields.map()).at(name)->traits();
    if (traits.can_be_set || traits.is_variable) continue;
    return fields.refuse("field", fmt::format("{} cannot be set, so it needs rewrite: false", quote(name)));
  }
}

Type<MatchRule> match() {
  const auto id = section<MatchRule>({
      {"offset", &MatchRule::offset, size(0, kLargestMaxLength), "From the first byte of the frame.", Need::required},
      {"bytes", &MatchRule::bytes, integer(1, 8), "The size of the field.", Need::required},
      {"reply_offset", &MatchRule::reply_offset, size(0, kLargestMaxLength), "In replies. Default: offset."},
  });
  const auto map = section<MatchDraft>(
      {
          {"id", &MatchDraft::id, id, "The binary number that a reply repeats."},
          {"field", &MatchDraft::fields, list_of(field_name()), "The field that a reply repeats. A list is one key."},
          {"reply_field", &MatchDraft::reply_fields, list_of(field_name()), "Where a reply has it. Default: field."},
          {"rewrite", &MatchDraft::rewrite, boolean(),
           "Puts a unique value in the field, and restores the client's. Default: true for one field."},
      },
      finish_match);
  auto word = one_of<MatchRule>(
      {{"any", {Match::any}}, {"none", {Match::none}}, {"order", {Match::order}}, {"id", {Match::id}}});
  word.read = [read = word.read](const Value& value) {
    const bool names_field =
        value.is_word("field") || (value.is(Node::Kind::scalar) && fields_in_scope(value).find(value.text()));
    if (names_field) value.fail("to match by a field, write {field: NAME}");
    return read(value);
  };
  return scalar_or_map(word, then(map, [](MatchDraft read, const Value&) {
                         read.id.kind = read.fields.empty() ? Match::id : Match::field;
                         if (!read.fields.empty()) read.id.by_field = static_cast<const FieldMatchSpec&>(read);
                         return read.id;
                       }));
}

void refuse_keys(Fields& fields, std::initializer_list<std::string_view> keys, std::string_view cause) {
  for (const std::string_view key : keys) {
    if (fields.has(key) && fields.sound(key)) fields.refuse(key, cause);
  }
}

void finish_multiplex(const Forward& forward, Fields& fields) {
  if (forward.match && forward.match->kind == Match::any) {
    fields.refuse("match",
                  "any cannot tell whose reply comes over a shared connection; write none, order, id or {field: ...}");
  }
  if (forward.to.upstream && forward.to.upstream->proxy_protocol) {
    fields.refuse("to", fmt::format("{} has proxy_protocol, whose header names one client, so it cannot be multiplexed",
                                    quote(forward.to.name)));
  }
  if (forward.to.upstream && forward.to.upstream->has_same_port) {
    fields.refuse("to",
                  fmt::format("{} has port: same, which takes the port from one client, so it cannot be multiplexed",
                              quote(forward.to.name)));
  }
}

void finish_forward(const Forward& forward, Fields& fields) {
  if (!fields.sound("mode")) return;
  if (forward.mode == Mode::multiplex) return finish_multiplex(forward, fields);
  const Match match = forward.match ? forward.match->kind : Match::any;
  if (match == Match::id || match == Match::field) fields.refuse("match", "id and field are only for mode: multiplex");
  if (match == Match::order && forward.mode == Mode::spread) {
    fields.refuse("match", "order is only for mode: connection or multiplex");
  }
  refuse_keys(fields, {"max_in_flight", "request_gap"}, "is only for mode: multiplex");
  // In an excerpt, a reload may have taken the heartbeat or the limits away.
  const bool has_heartbeat = forward.to.upstream && forward.to.upstream->link && forward.to.upstream->link->heartbeat;
  const bool is_from_file = fields.map().context().origin == Origin::file;
  if (!has_heartbeat && is_from_file) {
    refuse_keys(fields, {"reply_timeout"}, "is only for mode: multiplex, and for an upstream's link.heartbeat");
  }
  if (forward.mode == Mode::spread) return;
  refuse_keys(fields, {"connections"}, "is only for mode: multiplex, and for spread with match: none");
  if (lower(fields.map().name()) == "copy") return;
  refuse_keys(fields, {"retry"},
              "is only for mode: spread or multiplex; in connection mode a client has one server, and ends with it");
  // Not an error, or lifting a limit would take a change to each pipeline that leads there.
  if (forward.queue_timeout && forward.to.upstream && !forward.to.upstream->makes_clients_wait() && is_from_file) {
    fields.at("queue_timeout")
        .warn("has no effect in mode: connection, unless the upstream has max_connections or on_down: wait");
  }
}

}  // namespace

Type<Forward> forward() {
  const auto mode =
      one_of<Mode>({{"connection", Mode::connection}, {"spread", Mode::spread}, {"multiplex", Mode::multiplex}});
  const auto when = condition();
  return shared(
      "forward",
      section<Forward>(
          {
              {"to", &Forward::to, target(), "The name of an upstream, or one address.", Need::required},
              {"mode", &Forward::mode, mode, "What is balanced and shared. Default: connection."},
              {"match", &Forward::match, match(),
               "How a reply finds its request; none for one-way messages. The default depends on the framing."},
              {"connections", &Forward::connections, integer(1, 1024),
               "For multiplex and one-way spread: the most per server. Default: one per worker, up to 4 in spread; 1 "
               "for "
               "modbus."},
              {"max_in_flight", &Forward::max_in_flight, integer(1, 1'000'000),
               "For multiplex: unanswered requests per connection. Default: 1024; 1 for modbus."},
              {"request_gap", &Forward::request_gap, delay(), "For multiplex: a pause between requests. Default: 0s."},
              {"reply_timeout", &Forward::reply_timeout, timeout(),
               "For multiplex: the wait for a reply, from when its request is written. Default: 30s; 3s for modbus."},
              {"queue_timeout", &Forward::queue_timeout, timeout(),
               "The wait for a server. Default: 30s, or 10s for modbus; off in spread, for a copy and for one-way "
               "messages."},
              {"retry", &Forward::retry, boolean(),
               "Sends once more what would be lost when a connection ends. Default: only DNS queries and Modbus "
               "reads."},
              {"encode", &Forward::encode, framing(), "The framing of this upstream alone. Default: the pipeline's."},
              {"no_reply", &Forward::no_reply, when, "The requests that get no reply."},
              {"last_reply", &Forward::last_reply, when, "Where a request gets several replies, its last one."},
          },
          finish_forward));
}

Type<Target> mirror() {
  struct Options {
    Target to;
  };
  const auto options = section<Options>(
      {{"to", &Options::to, target(), "The name of an upstream, or one address.", Need::required}},
      [](const Options& read, Fields& fields) {
        if (!read.to.upstream || !read.to.upstream->key) return;
        fields.refuse("to",
                      fmt::format("{} picks a server by a part of the message, which a mirror cannot do; use copy",
                                  quote(read.to.name)));
      });
  return then(options, [](Options read, const Value&) { return std::move(read.to); });
}

}  // namespace culvert::config
