#include "daemon/admin/views.h"

#include <fmt/format.h>

#include <map>

#include "daemon/admin/documents.h"
#include "daemon/admin/members.h"
#include "daemon/admin/step_views.h"

namespace culvert::admin {
namespace {

constexpr size_t kMostStepsInStatus = 200;

Lines summary_of(const Json& status) {
  Lines lines{
      fmt::format("culvert {}  pid {}  up {}  {}{}", text_in(status, "version"), exact(status, "pid"),
                  brief_duration(number_in(status, "uptime")), status.at("ready") == true ? "" : "NOT READY  ",
                  text_in(status, "config")),
      fmt::format("reloads {} ({} failed)  upgrades {} ({} failed)  buffered {} of {}", exact(status, "reloads"),
                  exact(status, "failed_reloads"), exact(status, "upgrades"), exact(status, "failed_upgrades"),
                  brief_size(number_in(status, "buffered_bytes")), brief_size(number_in(status, "memory_limit")))};
  if (const std::string error = text_in(status, "last_reload_error"); !error.empty()) {
    lines.push_back("the last reload was refused: " + error.substr(0, error.find('\n')));
  }
  if (status.at("lost_log_lines") != 0) lines.push_back("log lines lost: " + exact(status, "lost_log_lines"));
  for (const Json& old : status.value("old_engines", Json::array())) {
    const std::string version = text_in(old, "version");
    lines.push_back(fmt::format("old process {}{}: {}", exact(old, "pid"), version.empty() ? "" : " (" + version + ")",
                                old.at("connections") == 0 ? "finishing connections that did not move"
                                                           : "TLS sessions relayed: " + exact(old, "connections")));
  }
  for (std::string& line : lines) line = escape_controls(line);
  return lines;
}

std::string losses_of(const Json& upstream) {
  Lines reasons;
  for (const auto& [reason, count] : upstream.at("lost_by_reason").items()) {
    reasons.push_back(fmt::format("{} {}", reason, count.get<uint64_t>()));
  }
  const std::string time = text_in(upstream, "last_lost_at");
  return fmt::format("{} ({}){}", exact(upstream, "lost"), fmt::join(reasons, ", "),
                     time.empty() ? "" : ", the last at " + time);
}

Lines alarms_of(const Json& status) {
  Lines alarms;
  const auto add = [&](std::string_view title, const char* things, const char* count) {
    Lines items;
    for (const auto& [name, thing] : status.at(things).items()) {
      if (number_in(thing, count) == 0) continue;
      items.push_back(name + ' ' + (std::string_view(count) == "lost" ? losses_of(thing) : exact(thing, count)));
    }
    if (!items.empty()) alarms.push_back(escape_controls(fmt::format("{}: {}", title, fmt::join(items, "; "))));
  };
  add("MESSAGES LOST", "upstreams", "lost");
  add("MESSAGES QUEUED", "upstreams", "queued");
  add("MESSAGES WAITING", "upstreams", "waiting");
  add("CLIENTS WAITING", "upstreams", "waiting_clients");
  if (number_in(status, "stale_connections") > 0) {
    alarms.push_back(
        fmt::format("STALE CONNECTIONS: {} (see `culvert connections --stale`)", exact(status, "stale_connections")));
  }
  return alarms;
}

ListenerView listener_view(const std::string& name, const Json& before, const Json& now, double seconds) {
  const auto rate = [&](const char* counter) { return rate_of(before, now, counter, seconds); };
  ListenerView view{.name = name,
                    .listen = text_in(now, "listen"),
                    .activity = {.open = number_in(now, "connections"),
                                 .accepts = rate("accepted"),
                                 .messages = rate("request_messages") + rate("reply_messages"),
                                 .request_bytes = rate("request_bytes"),
                                 .reply_bytes = rate("reply_bytes")},
                    .accepted = number_in(now, "accepted")};
  for (const auto& [reason, count] : now.at("closed").items()) {
    if (reason != name_of(CloseReason::closed)) view.faults += count.get<double>();
  }
  return view;
}

void add_listeners(Overview& overview, const Json& before, const Json& now, double seconds) {
  for (const auto& [name, listener] : now.items()) {
    const auto earlier = before.find(name);
    overview.listeners.push_back(listener_view(name, earlier == before.end() ? listener : *earlier, listener, seconds));
    for (const auto measure :
         {&Activity::open, &Activity::accepts, &Activity::messages, &Activity::request_bytes, &Activity::reply_bytes}) {
      overview.total.*measure += overview.listeners.back().activity.*measure;
    }
  }
}

std::string name_of_server(const Json& server) { return text_in(server, "name", text_in(server, "address")); }

std::string label_of_server(const Json& server) {
  const std::string address = text_in(server, "address");
  const std::string name = name_of_server(server);
  const std::string aside = name == address ? text_in(server, "host") : address;
  return aside.empty() ? name : fmt::format("{} ({})", name, aside);
}

ServerView server_view(const std::string& upstream, const Json& before, const Json& now, double seconds) {
  const auto reply_time = [&now](const char* percentile) {
    const Json& time = member_of(member_of(now, "reply_seconds"), percentile);
    return time.is_null() ? "-" : brief_latency(time.get<double>());
  };
  const char* role = member_of(now, "active") == true ? " (active)" : now.at("backup") == true ? " (backup)" : "";
  const std::string error_time = text_in(now, "last_error_at");
  const double bytes = rate_of(before, now, "bytes", seconds);
  return {.up = now.at("state") == "up",
          .bytes = bytes,
          .upstream = upstream,
          .name = name_of_server(now),
          .label = label_of_server(now),
          .state = {text_in(now, "state") + role, exact(now, "connections")},
          .totals = {brief_count(number_in(now, "connects")), brief_count(number_in(now, "connect_failures")),
                     brief_count(number_in(now, "messages")), brief_size(number_in(now, "bytes"))},
          .activity = {brief_count(rate_of(before, now, "messages", seconds)), brief_size(bytes),
                       brief_size(number_in(now, "backlog_bytes")), reply_time("p50"), reply_time("p99"),
                       text_in(now, "last_error") + (error_time.empty() ? "" : " (" + error_time + ')')}};
}

void add_servers(Overview& overview, const std::string& name, const Json& before, const Json& now, double seconds) {
  std::map<std::string, const Json*> earlier;
  for (const Json& server : member_of(before, "servers")) earlier.emplace(label_of_server(server), &server);
  for (const Json& server : now.at("servers")) {
    const auto found = earlier.find(label_of_server(server));
    overview.servers.push_back(server_view(name, found == earlier.end() ? server : *found->second, server, seconds));
  }
  if (const std::string error = text_in(now, "dns_error"); !error.empty() || now.at("servers").empty()) {
    overview.servers.push_back(
        {.upstream = name, .state = {"unresolved", ""}, .totals = Lines(4), .activity = {"", "", "", "", "", error}});
  }
}

void add_workers(Overview& overview, const Json& before, const Json& now, double seconds) {
  for (size_t index = 0; index < now.size(); ++index) {
    const Json& worker = now[index];
    const double load =
        std::min(1.0, rate_of(index < before.size() ? before[index] : worker, worker, "cpu_time", seconds));
    overview.loads.push_back(load);
    overview.workers.add({std::to_string(index), worker.at("cpu").is_null() ? "any" : exact(worker, "cpu"),
                          exact(worker, "connections"), fmt::format("{:.0f}%", 100 * load)});
  }
}

}  // namespace

Overview overview_of(const Json& before, const Json& now) {
  const double seconds = number_in(now, "uptime") - number_in(before, "uptime");
  Overview overview{.summary = summary_of(now), .alarms = alarms_of(now)};
  add_listeners(overview, before.at("listeners"), now.at("listeners"), seconds);
  for (const auto& [name, upstream] : now.at("upstreams").items()) {
    add_servers(overview, name, member_of(before.at("upstreams"), name.c_str()), upstream, seconds);
  }
  overview.steps = step_table(before.at("listeners"), now.at("listeners"), seconds);
  add_workers(overview, before.at("workers"), now.at("workers"), seconds);
  for (const auto& [file, entry] : now.at("certificates").items())
    overview.certificates.add({file, text_in(entry, "expires")});
  return overview;
}

Table server_table(const std::vector<ServerView>& servers, ServerDetail detail) {
  const bool with_totals = detail == ServerDetail::totals;
  std::vector<std::string_view> headings{"UPSTREAM", "SERVER", "STATE", ">OPEN"};
  if (with_totals) headings.insert(headings.end(), {">CONNECTS", ">FAILED", ">MSGS", ">SENT"});
  headings.insert(headings.end(), {">MSG/S", ">SENT/S", ">BACKLOG", ">P50", ">P99", "LAST ERROR"});
  Table table(headings);
  for (const ServerView& server : servers) {
    Lines cells{server.upstream, detail == ServerDetail::names ? server.name : server.label};
    cells.insert(cells.end(), server.state.begin(), server.state.end());
    if (with_totals) cells.insert(cells.end(), server.totals.begin(), server.totals.end());
    cells.insert(cells.end(), server.activity.begin(), server.activity.end());
    table.add(std::move(cells));
  }
  return table;
}

std::string status_text(const Overview& overview) {
  Table listeners({"LISTENER", "ADDRESS", ">OPEN", ">TOTAL", ">FAULTS", ">CONN/S", ">MSG/S", ">IN/S", ">OUT/S"});
  for (const auto& [name, listen, activity, accepted, faults] : overview.listeners) {
    listeners.add({name, listen, fmt::format("{}", activity.open), brief_count(accepted), brief_count(faults),
                   brief_count(activity.accepts), brief_count(activity.messages), brief_size(activity.request_bytes),
                   brief_size(activity.reply_bytes)});
  }
  std::string text = joined(overview.summary) + joined(overview.alarms);
  const auto add = [&text](const Table& table, size_t most = SIZE_MAX) {
    if (table.size() > 0) text += '\n' + joined(table.lines(most));
  };
  add(listeners);
  add(overview.steps, kMostStepsInStatus);
  add(server_table(overview.servers, ServerDetail::totals));
  add(overview.workers);
  add(overview.certificates);
  return text;
}

}  // namespace culvert::admin
