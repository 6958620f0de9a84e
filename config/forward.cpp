#include "config/forward.h"

#include <fmt/core.h>

namespace culvert::config {
namespace {

Type<MatchRule> match() {
  struct ById {
    MatchRule id;
  };
  const auto field = section<MatchRule>({
      {"offset", &MatchRule::offset, size(0, kLargestMaxLength), "From the first byte of the frame.", Need::required},
      {"bytes", &MatchRule::bytes, integer(1, 8), "The size of the field.", Need::required},
      {"reply_offset", &MatchRule::reply_offset, size(0, kLargestMaxLength), "In replies. Default: offset."},
  });
  const auto by_id = section<ById>({{"id", &ById::id, field, "The field that a reply repeats.", Need::required}});
  const auto word = one_of<MatchRule>(
      {{"any", {Match::any}}, {"none", {Match::none}}, {"order", {Match::order}}, {"id", {Match::id}}});
  return scalar_or_map(word, then(by_id, [](ById read, const Value&) {
                         read.id.kind = Match::id;
                         return read.id;
                       }));
}

// Where there is no message to pick a server by.
void refuse_message_key(const Target& to, Fields& fields) {
  if (!to.upstream || !to.upstream->key) return;
  fields.refuse(
      "to", fmt::format("{} picks a server by a part of the message, which only mode: spread can do", quote(to.name)));
}

void refuse_keys(Fields& fields, std::initializer_list<std::string_view> keys, std::string_view cause) {
  for (const std::string_view key : keys) {
    if (fields.has(key) && fields.sound(key)) fields.refuse(key, cause);
  }
}

void finish_multiplex(const Forward& forward, Fields& fields) {
  if (forward.match && forward.match->kind == Match::any) {
    fields.refuse("match", "any cannot tell whose reply comes over a shared connection; write none, order or id");
  }
  if (forward.to.upstream && forward.to.upstream->proxy_protocol) {
    fields.refuse("to", fmt::format("{} has proxy_protocol, whose header names one client, so it cannot be multiplexed",
                                    quote(forward.to.name)));
  }
}

void finish_forward(const Forward& forward, Fields& fields) {
  if (!fields.sound("mode")) return;
  if (forward.mode != Mode::spread) refuse_message_key(forward.to, fields);
  if (forward.mode == Mode::multiplex) return finish_multiplex(forward, fields);
  if (forward.match && (forward.match->kind == Match::order || forward.match->kind == Match::id)) {
    fields.refuse("match", "order and id are only for mode: multiplex");
  }
  refuse_keys(fields, {"max_in_flight", "request_gap", "reply_timeout"}, "is only for mode: multiplex");
  if (forward.mode == Mode::spread) return;
  refuse_keys(fields, {"connections"}, "is only for mode: multiplex, and for spread with match: none");
  refuse_keys(fields, {"retry", "queue_timeout"},
              "is only for mode: spread or multiplex; in connection mode a client has one server, and ends with it");
}

}  // namespace

Type<Forward> forward() {
  const auto mode =
      one_of<Mode>({{"connection", Mode::connection}, {"spread", Mode::spread}, {"multiplex", Mode::multiplex}});
  return section<Forward>(
      {
          {"to", &Forward::to, target(), "The name of an upstream, or one address.", Need::required},
          {"mode", &Forward::mode, mode, "What is balanced and shared. Default: connection."},
          {"match", &Forward::match, match(),
           "How a reply finds its request; none for one-way messages. Default: any; none for syslog in spread and "
           "multiplex."},
          {"connections", &Forward::connections, integer(1, 1024),
           "For multiplex and one-way spread: the most per server. Default: one per worker, up to 4 in spread; 1 for "
           "modbus."},
          {"max_in_flight", &Forward::max_in_flight, integer(1, 1'000'000),
           "For multiplex: unanswered requests per connection. Default: 1024; 1 for modbus."},
          {"request_gap", &Forward::request_gap, delay(), "For multiplex: a pause between requests. Default: 0s."},
          {"reply_timeout", &Forward::reply_timeout, timeout(),
           "For multiplex: the wait for a reply, from when its request is written. Default: 30s."},
          {"queue_timeout", &Forward::queue_timeout, timeout(),
           "The wait for a server. Default: 30s for multiplex with replies, and otherwise off."},
          {"retry", &Forward::retry, boolean(),
           "Sends once more what would be lost when a connection ends. Default: only DNS queries and Modbus reads."},
      },
      finish_forward);
}

Type<Target> mirror() {
  struct Options {
    Target to;
  };
  const auto options =
      section<Options>({{"to", &Options::to, target(), "The name of an upstream, or one address.", Need::required}},
                       [](const Options& read, Fields& fields) { refuse_message_key(read.to, fields); });
  return then(options, [](Options read, const Value&) { return std::move(read.to); });
}

}  // namespace culvert::config
