#include "daemon/admin/documents.h"

#include <fmt/chrono.h>
#include <fmt/compile.h>

#include <algorithm>
#include <numeric>

namespace culvert::admin {
namespace {

using WallClock = std::chrono::system_clock;

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

std::string dumped(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string quoted_or_null(const std::string& text) {
  const auto is_plain = [](char byte) { return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\'; };
  if (text.empty()) return "null";
  return std::ranges::all_of(text, is_plain) ? '"' + text + '"' : dumped(text);
}

Json timestamp(WallClock::time_point time) { return fmt::format("{:%FT%TZ}", fmt::gmtime(WallClock::to_time_t(time))); }

Json counts_seen(std::span<const std::string_view> names, std::span<const uint64_t> counts) {
  Json seen = Json::object();
  for (size_t index = 0; index < names.size(); ++index) {
    if (counts[index] > 0) seen[std::string(names[index])] = counts[index];
  }
  return seen;
}

// Members are assigned one by one: an initializer list makes an array of each pair first, at several times the cost.
Json steps_document(const RouteReport& route, Direction direction) {
  Json steps = Json::array();
  for (const StepOutline& step : route.outline->steps[direction]) {
    const StepTotal& total = route.steps[direction][steps.size()];
    Json& entry = steps.emplace_back();
    entry["position"] = step.position;
    entry["kind"] = step.kind;
    if (!step.when.empty()) entry["when"] = step.when;
    if (!step.detail.empty()) entry["detail"] = step.detail;
    if (!step.upstream.empty()) entry["upstream"] = step.upstream;
    if (!step.mode.empty()) entry["mode"] = step.mode;
    entry["messages"] = total.taken;
    entry["ended"] = total.ended;
  }
  return steps;
}

Json route_document(const RouteReport& route) {
  Json document;
  document["route"] = route.name;
  if (!route.outline->when.empty()) document["when"] = route.outline->when;
  document["connections"] = route.connections;
  document["steps"] = steps_document(route, Direction::request);
  document["reply_steps"] = steps_document(route, Direction::reply);
  return document;
}

Json listener_document(const ListenerReport& listener) {
  const auto& [requests, replies] = listener.counters.flows;
  Json document;
  document["listen"] = listener.listen;
  document["connections"] = listener.connections;
  document["accepted"] = listener.counters.accepted;
  document["request_bytes"] = requests.bytes;
  document["reply_bytes"] = replies.bytes;
  document["request_messages"] = requests.messages;
  document["reply_messages"] = replies.messages;
  document["bad_frames"] = requests.bad_frames + replies.bad_frames;
  document["stray_bytes"] = requests.stray_bytes + replies.stray_bytes;
  document["dropped"] = requests.dropped + replies.dropped;
  document["answered"] = requests.answered;
  document["unset"] = requests.unset + replies.unset;
  document["keyless"] = requests.keyless + replies.keyless;
  document["closed"] = counts_seen(kCloseReasonNames, listener.counters.closed);
  document["stale_connections"] = listener.stale;
  Json& routes = document["routes"] = Json::array();
  for (const RouteReport& route : listener.routes) routes.push_back(route_document(route));
  return document;
}

Json server_document(const ServerReport& server) {
  Json document;
  document["name"] = server.name;
  document["address"] = server.address;
  document["host"] = text_or_null(server.host);
  document["state"] = server.state;
  document["weight"] = server.weight;
  document["backup"] = server.backup;
  document["active"] = server.active.value_or(false);
  document["connections"] = server.connections;
  document["max_connections"] = server.max_connections ? Json(*server.max_connections) : Json();
  document["connects"] = server.connects;
  document["connect_failures"] = server.connect_failures;
  document["messages"] = server.traffic.messages;
  document["bytes"] = server.traffic.bytes;
  document["backlog_bytes"] = server.traffic.backlog_bytes;
  const std::optional<Percentiles>& time = server.traffic.reply_time;
  Json& seconds = document["reply_seconds"];
  seconds["p50"] = time ? Json(to_seconds(time->p50)) : Json();
  seconds["p99"] = time ? Json(to_seconds(time->p99)) : Json();
  document["last_error"] = text_or_null(server.last_error);
  document["last_error_at"] = server.last_error.empty() ? Json() : timestamp(server.last_error_at);
  return document;
}

Json upstream_document(const UpstreamReport& upstream) {
  Json document;
  document["dns_error"] = text_or_null(upstream.dns_error);
  const UpstreamCounters& counters = upstream.counters;
  document["lost"] = std::reduce(counters.lost.begin(), counters.lost.end());
  document["lost_by_reason"] = counts_seen(kLossReasonNames, counters.lost);
  const bool has_loss_time = counters.last_lost_at != WallClock::time_point();
  document["last_lost_at"] = has_loss_time ? timestamp(counters.last_lost_at) : Json();
  document["retried"] = counters.retried;
  document["queued"] = upstream.queued;
  document["waiting"] = upstream.waiting;
  document["waiting_clients"] = upstream.waiting_clients;
  Json& servers = document["servers"] = Json::array();
  for (const ServerReport& server : upstream.servers) servers.push_back(server_document(server));
  return document;
}

}  // namespace

std::string json_line(const Json& value) { return dumped(value) + '\n'; }

Json status_document(const Report& report, const ServiceInfo& service, bool ready) {
  Json document{
      {"version", CULVERT_VERSION},
      {"pid", service.pid},
      {"config", text_or_null(service.config)},
      {"ready", ready},
      {"uptime", to_seconds(WallClock::now() - service.started)},
      {"reloads", service.reloads},
      {"failed_reloads", service.failed_reloads},
      {"last_reload", service.last_reload ? timestamp(*service.last_reload) : Json()},
      {"last_reload_error", text_or_null(service.last_reload_error)},
      {"upgrades", service.upgrades},
      {"failed_upgrades", service.failed_upgrades},
      {"lost_log_lines", service.lost_log_lines},
      {"buffered_bytes", report.buffered_bytes},
      {"memory_limit", report.memory_limit},
      {"stale_connections", report.stale},
  };
  Json& old_engines = document["old_engines"] = Json::array();
  for (const OldEngine& old : service.old_engines) {
    old_engines.push_back({{"pid", old.pid}, {"version", text_or_null(old.version)}, {"connections", old.sessions}});
  }
  Json& workers = document["workers"] = Json::array();
  for (const WorkerReport& worker : report.workers) {
    workers.push_back({{"cpu", worker.cpu ? Json(*worker.cpu) : Json()},
                       {"connections", worker.connections},
                       {"cpu_time", to_seconds(worker.cpu_time)}});
  }
  Json& listeners = document["listeners"] = Json::object();
  for (const ListenerReport& listener : report.listeners) listeners[listener.name] = listener_document(listener);
  Json& upstreams = document["upstreams"] = Json::object();
  for (const UpstreamReport& upstream : report.upstreams) upstreams[upstream.name] = upstream_document(upstream);
  Json& certificates = document["certificates"] = Json::object();
  for (const auto& [file, expires] : report.certificates) certificates[file.native()]["expires"] = timestamp(expires);
  return document;
}

// Written as text, since building a tree for each connection would hold up the control thread three times as long.
std::string connections_line(std::span<const ConnectionInfo> connections) {
  std::string line = R"({"connections":[)";
  for (const ConnectionInfo& each : connections) {
    if (&each != connections.data()) line += ',';
    const int64_t micros = each.duration / 1us;
    line += fmt::format(
        FMT_COMPILE(R"({{"id":{},"client":{},"listener":{},"server":{},"duration":{}e-6,)"
                    R"("request_bytes":{},"reply_bytes":{},"request_messages":{},"reply_messages":{},)"),
        each.id, quoted_or_null(each.client.to_string()), quoted_or_null(each.listener), quoted_or_null(each.server),
        micros, each.requests.bytes, each.replies.bytes, each.requests.messages, each.replies.messages);
    line += fmt::format(FMT_COMPILE(R"("sni":{},"route":{},)"), quoted_or_null(each.sni), quoted_or_null(each.route));
    if (const auto& ending = each.ending) {
      line += fmt::format(R"("closed_by":"{}","reason":"{}","detail":{}}})", name_of(ending->closed_by),
                          name_of(ending->reason), quoted_or_null(ending->detail));
    } else {
      line += fmt::format(R"("stale":{},"buffered_bytes":{}}})", quoted_or_null(each.stale), each.buffered);
    }
  }
  return line += "]}\n";
}

}  // namespace culvert::admin
