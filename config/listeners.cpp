#include "config/listeners.h"

#include <fmt/core.h>

#include "config/addresses.h"
#include "config/conditions.h"
#include "config/context.h"
#include "config/json.h"
#include "config/pipelines.h"
#include "config/tls.h"
#include "core/base/host_name.h"

namespace culvert::config {
namespace {

constexpr int64_t kMostConnections = 1'000'000'000;
constexpr Duration kLongestKeepalive = 32767s;  // TCP_KEEPIDLE

struct ConditionalRoute : RouteConditions {
  RouteSpec spec;
};

struct RouteDraft : ConditionalRoute, Pipelines {};

struct IdleTimeouts {
  Duration both = kOff;
  Duration client = kOff;
  Duration server = kOff;
};

struct ListenerDraft : ListenerSpec, ConnectionSpec, Pipelines {
  IdleTimeouts idle;
  std::vector<ConditionalRoute> route_drafts;
};

Type<std::string> server_name_pattern() {
  return then(text(), [](const std::string& written, const Value& value) {
    std::string pattern = canonical_host_name(written);
    const std::string_view name = std::string_view(pattern).substr(pattern.starts_with("*.") ? 2 : 0);
    if (name.empty() || name.starts_with('.') ||
        name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_") != std::string_view::npos) {
      value.fail_expecting("a host name in ASCII, such as db.example.com or \"*.example.com\"");
    }
    return pattern;
  });
}

Type<CidrSet> cidr_set(Empty empty) {
  return then(list_of(cidr(), empty), [](const std::vector<Cidr>& ranges, const Value&) { return CidrSet(ranges); });
}

Type<std::optional<CidrSet>> proxy_protocol() {
  struct Options {
    CidrSet trusted;
  };
  const auto options = section<Options>({{"trusted", &Options::trusted, cidr_set(Empty::refused),
                                          "The proxies that may connect. Each must send a header.", Need::required}});
  return switchable(then(options, [](Options read, const Value&) { return std::move(read.trusted); }));
}

Type<Duration> keepalive() {
  return then(timeout(), [](Duration silence, const Value& value) {
    if (silence != kOff && (silence < 1s || silence > kLongestKeepalive)) value.fail_expecting("1s to 9h, or off");
    return silence;
  });
}

Type<IdleTimeouts> idle_timeouts() {
  const auto sides = section<IdleTimeouts>({
      {"client", &IdleTimeouts::client, timeout(), "With nothing read from the client. Default: off."},
      {"server", &IdleTimeouts::server, timeout(), "With nothing read from its servers. Default: off."},
  });
  return scalar_or_map(then(timeout(), [](Duration both, const Value&) { return IdleTimeouts{both}; }), sides);
}

Type<ConditionalRoute> route(const Type<Steps>& requests, const Type<Steps>& replies) {
  using Draft = RouteDraft;
  const auto drafts = section<Draft>(
      {
          {"sni", &Draft::sni, list_of(server_name_pattern()), "The TLS server name. *.a.test is any that ends so."},
          {"alpn", &Draft::alpn, list_of(alpn_protocol()), "The TLS application protocol."},
          {"source", &RouteConditions::source, list_of(cidr()), "The client's address or range."},
          {"prefix", &Draft::prefix, list_of(bytes()), "The first bytes that the client sends."},
          {"pipeline", &Draft::pipeline, requests, "The steps for what clients of this route send.", Need::required},
          // It stands here to be read with the fields that the pipeline defines.
          {"when", &Draft::when, condition(),
           "Tests of the client's first message, as this route's pipeline reads it."},
          {"reply_pipeline", &Draft::reply_pipeline, replies, "The steps for what their servers send."},
      },
      [](Draft& draft, Fields& fields) {
        draft.spec = make_route(draft, fields).value_or(RouteSpec{});
        if (fields.sound() && needs_message(draft.when) && !draft.spec.requests.decode) {
          fields.refuse("when", "this works on messages, so the route's pipeline must start with decode");
        }
      });
  return then(drafts, [](Draft&& draft, const Value&) -> ConditionalRoute { return std::move(draft); });
}

bool tests_tls(const ConditionSpec& condition) {
  const auto is_of_tls = [](const auto& test) { return test.first.starts_with("tls."); };
  return std::ranges::any_of(condition,
                             [&](const AlternativeSpec& one) { return std::ranges::any_of(one.tests, is_of_tls); });
}

// Refuses a route that no client could take.
void check_routes(const ListenerDraft& listener, Fields& fields) {
  if (listener.route_drafts.empty()) return;
  const Value& given = fields.at("routes");
  const std::vector<Value> places = given.is(Node::Kind::list) ? given.items() : std::vector{given};
  for (size_t i = 0; i < places.size(); ++i) {
    const RouteConditions& when = listener.route_drafts[i];
    fields.attempt("routes", [&] {
      if (when.sni.empty() && when.alpn.empty() && when.source.empty() && when.prefix.empty() && when.when.empty() &&
          i + 1 < places.size()) {
        places[i].fail("this route has no condition, so those after it would never be used");
      }
      if (!listener.tls && fields.sound("tls") && tests_tls(when.when)) {
        places[i].warn(
            "tls.sni and tls.client_name are missing on a listener without tls; the route key sni works there");
      }
      if (!listener.tls || when.alpn.empty()) return;
      if (std::ranges::find_first_of(when.alpn, listener.tls->alpn) != when.alpn.end()) return;
      places[i].fail(fmt::format("no client can choose {}; add it to alpn under tls", quote(when.alpn.front())));
    });
  }
}

void check_frame_settings(const ListenerDraft& listener, Fields& fields) {
  // A pipeline that has a fault may have lost its decode to it.
  if (!fields.sound("pipeline") || !fields.sound("reply_pipeline") || !fields.sound("routes")) return;
  if ((listener.fallback && decodes(*listener.fallback)) || std::ranges::any_of(listener.routes, decodes)) {
    return;
  }
  const std::string_view cause = "this works on messages, so a pipeline of this listener must start with decode";
  if (listener.frame_timeout != kOff) fields.refuse("frame_timeout", cause);
  if (listener.skip_bad_frames) fields.refuse("on_bad_frame", cause);
}

// A client of a Unix socket reaches no port, unless a PROXY header names one.
void check_same_port(const ListenerDraft& listener, Fields& fields) {
  const Context& context = fields.map().context();
  const auto is_path = [](const AddressRange& range) { return range.first.kind == Address::Kind::path; };
  if (context.origin != Origin::file || listener.trusted_proxies || std::ranges::none_of(listener.listen, is_path))
    return;
  std::vector<OutletSpec> outlets = listener.fallback ? listener.fallback->outlets : std::vector<OutletSpec>();
  for (const RouteSpec& route : listener.routes)
    outlets.insert(outlets.end(), route.outlets.begin(), route.outlets.end());
  for (const OutletSpec& outlet : outlets) {
    const auto upstream = context.upstreams.find(outlet.upstream);
    if (upstream == context.upstreams.end() || !upstream->second || !upstream->second->has_same_port) continue;
    return fields.refuse("listen",
                         fmt::format("a Unix socket has no port for {}, which has port: same", quote(outlet.upstream)));
  }
}

void finish_listener(ListenerDraft& listener, Fields& fields) {
  if (!fields.has("pipeline") && fields.sound("routes") && listener.route_drafts.empty()) {
    fields.refuse("pipeline", "a listener needs \"pipeline\" or \"routes\"");
  }
  if (listener.tls)
    fields.attempt("tls", [&] { load_listener_tls(*listener.tls, listener.starttls, fields.at("tls")); });
  check_routes(listener, fields);
  listener.name = fields.map().name();
  listener.fallback = make_route(listener, fields);
  listener.routes.reserve(listener.route_drafts.size());
  listener.conditions.reserve(listener.route_drafts.size());
  for (ConditionalRoute& draft : listener.route_drafts) {
    listener.routes.push_back(std::move(draft.spec));
    listener.conditions.push_back(std::move(static_cast<RouteConditions&>(draft)));
  }
  check_frame_settings(listener, fields);
  check_same_port(listener, fields);
  listener.idle_timeout = listener.idle.both;
  listener.read_timeouts = {{listener.idle.client, listener.idle.server}};
  listener.connection = static_cast<const ConnectionSpec&>(listener);
  listener.connection.source = source_of(
      fields, {"idle_timeout", "frame_timeout", "handshake_timeout", "keepalive", "on_bad_frame", "starttls"});
}

Type<ListenerDraft> listener() {
  using Draft = ListenerDraft;
  const Type<Steps> requests = request_steps();
  const Type<Steps> replies = reply_steps();
  const auto count = integer(1, kMostConnections);
  return section<Draft>(
      {
          {"listen", &Draft::listen, list_of(listen_range()),
           "IP:PORT, :PORT for every interface, or unix:PATH; or a list. Ports may be a range, FIRST-LAST.",
           Need::required},
          {"idle_timeout", &Draft::idle, idle_timeouts(),
           "With no progress in either direction, or {client, server} for each side. Default: off."},
          {"frame_timeout", &Draft::frame_timeout, timeout(), "From a frame's first byte to its last. Default: off."},
          {"handshake_timeout", &Draft::handshake_timeout, timeout(),
           "For the PROXY header, the TLS handshake and the bytes that routes need, together. Default: 10s."},
          {"keepalive", &Draft::keepalive, keepalive(), "TCP probes start after this much silence. Default: 60s."},
          {"on_bad_frame", &Draft::skip_bad_frames, one_of<bool>({{"close", false}, {"skip", true}}),
           "skip passes over a request that is too long or cannot be encoded. Default: close."},
          {"max_connections", &Draft::max_connections, or_word("auto", count),
           "Further clients wait in the backlog. Default: auto, from the descriptor limit."},
          {"max_connections_per_client", &Draft::max_connections_per_client, or_word("off", count),
           "From one IP address. Default: off."},
          {"allow", &Draft::allow, cidr_set(Empty::allowed), "Only these addresses and ranges may connect."},
          {"deny", &Draft::deny, cidr_set(Empty::allowed), "These may not connect, even if allowed."},
          {"proxy_protocol", &Draft::trusted_proxies, proxy_protocol(), "Requires a PROXY header, v1 or v2."},
          {"tls", &Draft::tls, listener_tls(), "Decrypts what clients send."},
          {"starttls", &Draft::starttls, starttls_protocol(),
           "Answers this protocol's request for TLS, so that tls and sni routes work. Default: off."},
          {"routes", &Draft::route_drafts, list_of(shared("route", route(requests, replies)), Empty::allowed),
           "A client takes the first route whose conditions all hold."},
          {"pipeline", &Draft::pipeline, requests, "The steps for what clients send, unless a route matches."},
          {"reply_pipeline", &Draft::reply_pipeline, replies,
           "The steps for what the servers of pipeline send. Default: its framings, the other way round."},
      },
      finish_listener);
}

}  // namespace

Type<std::vector<std::shared_ptr<const ListenerSpec>>> listeners() {
  const auto one = listener();
  return {schema::map_of(one.schema), [read = one.read](const Value& value) {
            const std::vector<Value> members = value.members("a map from each listener's name to its settings");
            if (members.empty()) value.fail("there must be at least one");
            std::vector<std::shared_ptr<const ListenerSpec>> result;
            read_each(members, [&](const Value& member) {
              check_name(member);
              member.context().listener = member.name();
              if (member.name() == "listen" && member.is(Node::Kind::scalar)) {
                member.fail("each listener needs a name; indent its settings under one");
              }
              result.push_back(std::make_shared<ListenerSpec>(read(member)));
            });
            return result;
          }};
}

}  // namespace culvert::config
