#include "config/health.h"

#include <algorithm>

#include "config/context.h"
#include "config/tls.h"

namespace culvert::config {
namespace {

constexpr size_t kLongestHttpText = 2048;

bool is_one_word(std::string_view word) {
  return word.size() <= kLongestHttpText && std::ranges::all_of(word, [](char c) { return c > ' ' && c <= '~'; });
}

Type<std::string> http_path() {
  return then(text(), [](std::string path, const Value& value) {
    if (!path.starts_with('/')) value.fail_expecting("a path that starts with a slash, such as /readyz");
    if (!is_one_word(path)) value.fail_expecting("at most 2048 bytes of ASCII with no space; write a space as %20");
    return path;
  });
}

Type<std::string> http_host() {
  return then(text(), [](std::string host, const Value& value) {
    if (!is_one_word(host) || host.find('/') != std::string::npos) value.fail_expecting("HOST or HOST:PORT");
    return host;
  });
}

Type<uint16_t> http_status() {
  return then(integer(200, 599), [](int64_t status, const Value&) { return static_cast<uint16_t>(status); });
}

void finish_health(HealthSpec& check, Fields& fields) {
  check.overrides_tls = fields.has("tls");
  if (fields.has("http") && fields.has("send")) fields.refuse("send", R"(cannot be used with "http")");
  for (const std::string_view key : {"status", "host"}) {
    if (fields.has(key) && !fields.has("http")) fields.refuse(key, R"(needs "http", the path to ask for)");
  }
}

}  // namespace

Type<HealthSpec> health() {
  using Spec = HealthSpec;
  return section<Spec>(
      {
          {"interval", &Spec::interval, period(), "From one check to the next. Default: 2s."},
          {"timeout", &Spec::timeout, period(), "For the whole of one check. Default: 1s."},
          {"rise", &Spec::rise, integer(1, 1000), "Passes in a row that bring a server up. Default: 2."},
          {"fall", &Spec::fall, integer(1, 1000), "Failures in a row that put a server down. Default: 3."},
          {"send", &Spec::send, bytes(), "Written once connected."},
          {"expect", &Spec::expect, bytes(), "Must stand somewhere in the answer; with http, in its body."},
          {"port", &Spec::port, integer(1, UINT16_MAX), "Checks go to this port, in place of the server's own."},
          {"http", &Spec::http, http_path(), "Asks for this path with an HTTP GET."},
          {"status", &Spec::statuses, list_of(http_status()), "The HTTP statuses that pass. Default: any 2xx."},
          {"host", &Spec::host, http_host(), "The Host header. Default: the server's host and port."},
          {"tls", &Spec::tls, upstream_tls(),
           "TLS for the check alone, or false. Default: the upstream's, but none on another port."},
      },
      finish_health);
}

void check_health(const UpstreamSpec& upstream, Fields& fields) {
  if (fields.map().context().origin == Origin::excerpt) return;  // it leaves `health` out
  const std::optional<HealthSpec>& check = upstream.health;
  const auto any_server = [&upstream](const auto& holds) { return std::ranges::any_of(upstream.servers, holds); };
  const auto is_socket = [](const ServerSpec& server) { return server.address.kind == Address::Kind::path; };
  if (any_server([&](const ServerSpec& server) { return server.health_port && is_socket(server); })) {
    fields.refuse("servers", R"("health_port" cannot be used with a Unix socket)");
  } else if (any_server([](const ServerSpec& server) { return server.health_port.has_value(); }) && !check &&
             fields.sound("health")) {
    fields.refuse("servers", R"("health_port" needs "health" on the upstream; health: true only connects)");
  }
  if (!check || !any_server(is_socket)) return;
  if (check->port) fields.refuse("health", R"("port" cannot be used with a server that is a Unix socket)");
  if (check->tls && check->tls->verify && !check->tls->server_name) {
    fields.refuse("health", "a Unix socket has no name to verify; add tls.server_name, or tls.verify: false");
  }
}

}  // namespace culvert::config
