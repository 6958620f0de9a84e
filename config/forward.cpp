#include "config/forward.h"

#include <fmt/ranges.h>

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
  return scalar_or_map(one_of<MatchRule>({{"none", {Match::none}}, {"order", {Match::order}}, {"id", {Match::id}}}),
                       then(by_id, [](ById read, const Value&) {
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

void finish_forward(const Forward& forward, Fields& fields) {
  if (!fields.sound("mode")) return;
  if (forward.mode != Mode::spread) refuse_message_key(forward.to, fields);
  if (forward.mode != Mode::multiplex) {
    for (const std::string_view key : {"match", "connections", "max_in_flight", "request_gap", "reply_timeout"}) {
      if (fields.has(key) && fields.sound(key)) fields.refuse(key, "is only for mode: multiplex");
    }
    return;
  }
  if (!fields.has("match")) fields.refuse("match", "multiplex needs \"match\": none, order or id");
  if (forward.to.upstream && forward.to.upstream->proxy_protocol) {
    fields.refuse("to", fmt::format("{} has proxy_protocol, whose header names one client, so it cannot be multiplexed",
                                    quote(forward.to.name)));
  }
}

IdField id_field(const MatchRule& given, const Protocol* protocol) {
  if (given.bytes > 0) return {given.offset, given.bytes};
  if (protocol != nullptr && protocol->id) return *protocol->id;
  std::vector<std::string_view> names;
  for (const Protocol& known : protocols()) {
    if (known.id) names.push_back(known.name);
  }
  throw std::invalid_argument(
      fmt::format("match: id alone needs the framing {}; otherwise write match: {{id: {{offset: N, bytes: N}}}}",
                  fmt::join(names, " or ")));
}

}  // namespace

Type<Forward> forward() {
  const auto mode =
      one_of<Mode>({{"connection", Mode::connection}, {"spread", Mode::spread}, {"multiplex", Mode::multiplex}});
  return section<Forward>(
      {
          {"to", &Forward::to, target(), "The name of an upstream, or one address.", Need::required},
          {"mode", &Forward::mode, mode, "What is balanced and shared. Default: connection."},
          {"match", &Forward::match, match(), "For multiplex: how a reply finds its request."},
          {"connections", &Forward::connections, integer(1, 1024),
           "For multiplex: the most per server. Default: one per worker; 1 for modbus."},
          {"max_in_flight", &Forward::max_in_flight, integer(1, 1'000'000),
           "For multiplex: unanswered requests per connection. Default: 1024; 1 for modbus."},
          {"request_gap", &Forward::request_gap, delay(), "For multiplex: a pause between requests. Default: 0s."},
          {"reply_timeout", &Forward::reply_timeout, timeout(),
           "For multiplex: the wait to be written, and again for the reply. Default: 30s."},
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

MultiplexSpec multiplex_spec(const Forward& forward, const FramingSpec& wire) {
  const Protocol* protocol = protocol_of(wire);
  MultiplexSpec spec{.request_gap = forward.request_gap, .reply_timeout = forward.reply_timeout};
  if (protocol != nullptr && protocol->one_at_a_time) spec.connections = spec.max_in_flight = 1;
  if (forward.connections) spec.connections = forward.connections;
  spec.max_in_flight = forward.max_in_flight.value_or(spec.max_in_flight);
  if (forward.match.kind == Match::id) {
    const IdField id = id_field(forward.match, protocol);
    check_id_field(id, generic_form(wire, Direction::request));
    spec.id = {id.bytes, id.offset, forward.match.reply_offset.value_or(id.offset)};
  }
  return spec;
}

void check_id_field(const IdField& id, const FramingSpec& framing) {
  const size_t end = id.offset + id.bytes;
  const auto* fixed = std::get_if<FixedLengthSpec>(&framing.format);
  if (end > (fixed != nullptr ? fixed->length : framing.max_length)) {
    throw std::invalid_argument(fmt::format("the id at offset {} ends past the end of the frame", id.offset));
  }
  const auto overlaps = [&](size_t offset, size_t bytes) { return id.offset < offset + bytes && offset < end; };
  const auto* field = std::get_if<LengthFieldSpec>(&framing.format);
  const auto* varint = std::get_if<VarintSpec>(&framing.format);
  if ((field != nullptr && overlaps(field->offset, field->length_bytes)) ||
      (varint != nullptr && overlaps(varint->offset, 1))) {
    throw std::invalid_argument(fmt::format(
        "the id at offset {} overlaps the frame's length; offsets count from the first byte of the frame", id.offset));
  }
}

}  // namespace culvert::config
