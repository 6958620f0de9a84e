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
  return !text.empty() && std::ranges::all_of(text, is_plain) ? '"' + text + '"' : dumped(text_or_null(text));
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
  return document;
}

Json upstream_document(const UpstreamReport& upstream) {
  Json document;
  document["dns_error"] = text_or_null(upstream.dns_error);
  const UpstreamCounters& counters = upstream.counters;
  document["lost"] = std::reduce(counters.lost.begin(), counters.lost.end());
  document["lost_by_reason"] = counts_seen(kLossReasonNames, counters.lost);
  document["retried"] = counters.retried;
  document["queued"] = upstream.queued;
  Json& servers = document["servers"] = Json::array();
  for (const ServerReport& server : upstream.servers) {
    Json& entry = servers.emplace_back();
    entry["address"] = server.address;
    entry["host"] = text_or_null(server.host);
    entry["state"] = server.state;
    entry["weight"] = server.weight;
    entry["backup"] = server.backup;
    entry["connections"] = server.connections;
    entry["connects"] = server.connects;
    entry["connect_failures"] = server.connect_failures;
    entry["last_error"] = text_or_null(server.last_error);
  }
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
  };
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
    if (const auto& ending = each.ending) {
      line += fmt::format(R"("closed_by":"{}","reason":"{}","detail":{}}})", name_of(ending->closed_by),
                          name_of(ending->reason), quoted_or_null(ending->detail));
    } else {
      line += fmt::format(R"("buffered_bytes":{}}})", each.buffered);
    }
  }
  return line += "]}\n";
}

}  // namespace culvert::admin
