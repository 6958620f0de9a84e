#include "config/outlets.h"

#include <fmt/ranges.h>

#include "config/field_names.h"
#include "core/protocol/protocol.h"

namespace culvert::config {
namespace {

constexpr Duration kQueueTimeout = 30s;
constexpr uint32_t kInFlightWithSessions = 16384;  // their clients pipeline, and each is held to a part of this

bool has_queue(const Target& to) { return to.upstream && to.upstream->queue; }

GatewayTraits gateway_traits(const FramingSpec& wire) {
  const Protocol* protocol = protocol_of(wire);
  return protocol != nullptr ? protocol->gateway.value_or(GatewayTraits()) : GatewayTraits();
}

bool lacks_head(const FramingSpec& framing) {
  return protocol_of(framing) != nullptr && make_framing(framing, Direction::request)->traits().lacks_head;
}

// Nothing if multiplex cannot tell.
std::optional<Match> match_of(const Forward& forward, const PipelineSpec& requests, bool expects_replies) {
  if (forward.match) return forward.match->kind;
  const bool is_one_way = protocol_with(&Protocol::is_one_way, requests) != nullptr;
  if (forward.mode == Mode::spread) return is_one_way && !expects_replies ? Match::none : Match::any;
  const Protocol* wire = requests.decode ? protocol_of(*requests.output()) : nullptr;
  if (wire && wire->answers_in_order) return Match::order;
  if (forward.mode == Mode::connection) return Match::any;
  if (is_one_way) return Match::none;
  return wire && wire->id ? std::optional(Match::id) : std::nullopt;
}

Retry retry_of(const Forward& forward, const OutletSpec& outlet, const FramingSpec& wire) {
  if (forward.retry) return *forward.retry ? Retry::always : Retry::never;
  const Protocol* protocol = protocol_of(wire);
  return !outlet.is_one_way() && protocol != nullptr && protocol->has_idempotent_requests ? Retry::idempotent
                                                                                          : Retry::never;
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

void check_id_field(const IdField& id, const FramingSpec& framing) {
  const auto* fixed = std::get_if<FixedLengthSpec>(&framing.format);
  if (id.offset + id.bytes > (fixed != nullptr ? fixed->length : framing.max_length)) {
    throw std::invalid_argument(fmt::format("the id at offset {} ends past the end of the frame", id.offset));
  }
  const auto* field = std::get_if<LengthFieldSpec>(&framing.format);
  const auto* varint = std::get_if<VarintSpec>(&framing.format);
  if ((field != nullptr && id.overlaps(field->offset, field->length_bytes)) ||
      (varint != nullptr && id.overlaps(varint->offset, 1))) {
    throw std::invalid_argument(fmt::format(
        "the id at offset {} overlaps the frame's length; offsets count from the first byte of the frame", id.offset));
  }
}

// `wire` is the framing of requests on the upstream connection.
MultiplexSpec multiplex_spec(const Forward& forward, Match match, const FramingSpec& wire) {
  const Protocol* protocol = protocol_of(wire);
  const MatchRule rule = forward.match.value_or(MatchRule());
  MultiplexSpec spec{.request_gap = forward.request_gap, .by_field = rule.by_field};
  spec.reply_timeout = forward.reply_timeout.value_or(gateway_traits(wire).reply_timeout.value_or(spec.reply_timeout));
  if (protocol != nullptr && protocol->one_at_a_time) spec.connections = spec.max_in_flight = 1;
  if (forward.connections) spec.connections = forward.connections;
  spec.max_in_flight = forward.max_in_flight.value_or(spec.max_in_flight);
  if (match == Match::id) {
    const IdField id = id_field(rule, protocol);
    check_id_field(id, generic_form(wire, Direction::request));
    spec.id = {id.bytes, id.offset, rule.reply_offset.value_or(id.offset)};
  }
  return spec;
}

// A queue outlives its clients, so what leaves it goes over shared links.
void feed_queue(OutletSpec& outlet, const PipelineSpec& pipeline) {
  if (!outlet.is_one_way()) {
    throw std::invalid_argument(
        fmt::format("{} has a queue, which is only for one-way messages; if its servers never answer, add match: none",
                    quote(outlet.upstream)));
  }
  if (!pipeline.decode) {
    throw std::invalid_argument(fmt::format(
        "{} has a queue, which holds messages, so the pipeline must start with decode", quote(outlet.upstream)));
  }
  if (outlet.mode == Mode::connection) outlet.mode = Mode::multiplex;
}

// The pipeline as it is for this outlet's servers.
PipelineSpec framings_for(const Forward& forward, const PipelineSpec& pipeline) {
  return {.decode = pipeline.decode, .encode = forward.encode ? forward.encode : pipeline.encode};
}

void check_key(const Target& to, const PipelineSpec& pipeline) {
  if (!to.upstream || !to.upstream->key) return;
  if (!pipeline.decode) {
    throw std::invalid_argument(fmt::format(
        "{} picks a server by a part of the message, so the pipeline must start with decode", quote(to.name)));
  }
  const auto* name = std::get_if<std::string>(&*to.upstream->key);
  if (name && std::ranges::count(pipeline.fields, *name, &FieldSpec::name) == 0) {
    require_field(*name, pipeline, fmt::format("the key of {}", quote(to.name)));
  }
}

// A shared connection knows a message by its bytes alone.
void check_matching(const OutletSpec& outlet, const PipelineSpec& pipeline) {
  std::vector<std::string> names = outlet.multiplex.by_field.fields;
  names.insert(names.end(), outlet.multiplex.by_field.reply_fields.begin(),
               outlet.multiplex.by_field.reply_fields.end());
  for (const ConditionSpec* condition : {&outlet.no_reply, &outlet.last_reply}) {
    for (const AlternativeSpec& alternative : *condition) {
      if (alternative.chance) throw std::invalid_argument("no_reply and last_reply cannot be left to chance");
      for (const auto& test : alternative.tests) names.push_back(test.first);
    }
  }
  for (const std::string& name : names) {
    require_field(name, pipeline, "the matching of replies");
    if (const FieldPointer builtin = make_builtin_field(name); !builtin || builtin->traits().needs_message) continue;
    throw std::invalid_argument(
        fmt::format("{} is no part of a message, so a shared connection cannot match replies by it", quote(name)));
  }
}

OutletSpec outlet_of(const Forward& forward, const PipelineSpec& pipeline, Match match) {
  const PipelineSpec requests = framings_for(forward, pipeline);
  OutletSpec outlet{.mode = forward.mode,
                    .match = match,
                    .upstream = forward.to.name,
                    .encode = forward.encode != pipeline.encode ? forward.encode : std::nullopt,
                    .no_reply = forward.no_reply,
                    .last_reply = forward.last_reply};
  check_key(forward.to, pipeline);
  if ((match == Match::any || match == Match::none) && !(forward.no_reply.empty() && forward.last_reply.empty())) {
    throw std::invalid_argument("no_reply and last_reply are only for match: order, id or field");
  }
  if (has_queue(forward.to)) feed_queue(outlet, requests);
  if (outlet.mode == Mode::connection) {
    outlet.is_keyed = forward.to.upstream && forward.to.upstream->key;
    outlet.queue_timeout = forward.queue_timeout.value_or(outlet.is_one_way() ? kOff : kQueueTimeout);
    return outlet;
  }

  const FramingSpec& wire = *requests.output();
  outlet.has_own_links = outlet.mode == Mode::spread && outlet.is_one_way() && forward.to.upstream &&
                         forward.to.upstream->dials_for_client();
  outlet.retry = retry_of(forward, outlet, wire);
  const bool awaits_replies = outlet.mode == Mode::multiplex && !outlet.is_one_way();
  outlet.queue_timeout = forward.queue_timeout.value_or(
      awaits_replies ? gateway_traits(wire).queue_timeout.value_or(kQueueTimeout) : kOff);
  if (outlet.shares_links()) {
    outlet.multiplex = multiplex_spec(forward, match, wire);
    check_matching(outlet, pipeline);
  } else if (forward.connections) {
    throw std::invalid_argument(
        "\"connections\" counts shared connections, which spread has only with match: none and no proxy_protocol or "
        "port: same");
  }
  return outlet;
}

// Only a shared link knows which request a reply is for, and when one has been left without.
void keep_ids(Forward& forward, const Protocol& wire) {
  const bool is_in_order = !forward.match || forward.match->kind == Match::order;
  const bool names_clients = forward.to.upstream && forward.to.upstream->dials_for_client();
  if (!is_in_order || !forward.no_reply.empty() || !forward.last_reply.empty() || names_clients) {
    throw std::invalid_argument(fmt::format(
        "{} has no ids, so translating to it is multiplexed with match: order, and cannot have no_reply, last_reply or "
        "proxy_protocol, nor port: same",
        wire.name));
  }
  forward.mode = Mode::multiplex;
}

}  // namespace

OutletSpec forward_outlet(const Forward& given, const PipelineSpec& requests, bool expects_replies) {
  Forward forward = given;
  const PipelineSpec framings = framings_for(forward, requests);
  const Protocol* wire = framings.decode ? protocol_of(*framings.output()) : nullptr;
  const bool is_one_way = forward.match && forward.match->kind == Match::none;
  const bool keeps_ids =
      wire != nullptr && !is_one_way && lacks_head(*framings.output()) && !lacks_head(*framings.decode);
  if (keeps_ids) keep_ids(forward, *wire);
  const std::optional<Match> match = match_of(forward, framings, expects_replies);
  if (!match) throw std::invalid_argument("multiplex needs \"match\": none, order, id or {field: ...}");
  OutletSpec outlet = outlet_of(forward, requests, *match);
  const Protocol* protocol = requests.decode ? protocol_of(*requests.decode) : nullptr;
  outlet.is_gateway = wire != nullptr && wire->gateway && outlet.mode == Mode::multiplex && !outlet.is_one_way();
  outlet.answers_in_turn = outlet.is_gateway && protocol != nullptr && protocol->answers_in_order;
  outlet.keeps_ids = keeps_ids;
  outlet.has_sessions = protocol != nullptr && protocol->make_session != nullptr && outlet.mode == Mode::multiplex &&
                        outlet.match == Match::order && protocol == wire;
  if (!outlet.has_sessions) return outlet;
  if (!outlet.no_reply.empty() || !outlet.last_reply.empty()) {
    throw std::invalid_argument(fmt::format(
        "culvert knows which {} requests get which replies; remove no_reply and last_reply", protocol->name));
  }
  outlet.multiplex.max_in_flight = forward.max_in_flight.value_or(kInFlightWithSessions);
  return outlet;
}

// Nobody wants its replies, so it is one-way unless they pace a shared connection.
OutletSpec copy_outlet(const Forward& forward, const PipelineSpec& pipeline, Direction direction) {
  const bool is_paced = forward.mode == Mode::multiplex && !has_queue(forward.to);
  const std::optional<Match> usual = match_of(forward, framings_for(forward, pipeline), false);
  OutletSpec outlet =
      outlet_of(forward, pipeline, forward.match || is_paced ? usual.value_or(Match::none) : Match::none);
  outlet.role = OutletSpec::Role::copy;
  outlet.source = direction;
  outlet.queue_timeout = forward.queue_timeout.value_or(kOff);
  if (forward.retry) outlet.retry = *forward.retry ? Retry::always : Retry::never;
  return outlet;
}

OutletSpec mirror_outlet(const Target& to, const PipelineSpec& pipeline, Direction direction) {
  OutletSpec outlet{.upstream = to.name};
  if (has_queue(to)) outlet = forward_outlet({.to = to, .match = MatchRule{Match::none}}, pipeline, false);
  outlet.role = OutletSpec::Role::mirror;
  outlet.source = direction;
  return outlet;
}

void check_replies(const OutletSpec& outlet, const std::optional<FramingSpec>& replies) {
  if (!replies) throw std::invalid_argument("needs a decode, since multiplex must know where each reply ends");
  if (outlet.match != Match::id) return;
  check_id_field({outlet.multiplex.id.reply_offset, outlet.multiplex.id.bytes},
                 generic_form(*replies, Direction::reply));
}

}  // namespace culvert::config
