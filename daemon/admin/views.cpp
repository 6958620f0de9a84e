#include "daemon/admin/views.h"

#include <fmt/format.h>

#include "daemon/admin/documents.h"

namespace culvert::admin {
namespace {

double number_in(const Json& object, const char* name) { return object.at(name).get<double>(); }
std::string exact(const Json& object, const char* name) { return std::to_string(object.at(name).get<uint64_t>()); }

std::string text_in(const Json& object, const char* name, const char* otherwise = "") {
  const Json& value = object.at(name);
  return value.is_null() ? otherwise : value.get<std::string>();
}

// A counter that fell was reset by a restart or an upgrade.
double rate_of(const Json& before, const Json& now, const char* name, double seconds) {
  return seconds > 0 ? std::max(0.0, number_in(now, name) - number_in(before, name)) / seconds : 0;
}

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
  for (std::string& line : lines) line = escape_controls(line);
  return lines;
}

std::string losses_of(const Json& upstream) {
  Lines reasons;
  for (const auto& [reason, count] : upstream.at("lost_by_reason").items()) {
    reasons.push_back(fmt::format("{} {}", reason, count.get<uint64_t>()));
  }
  return fmt::format("{} ({})", exact(upstream, "lost"), fmt::join(reasons, ", "));
}

// A daemon that has yet to be upgraded from 0.1.0 has neither count.
Lines alarms_of(const Json& upstreams) {
  Lines lost;
  Lines queued;
  for (const auto& [name, upstream] : upstreams.items()) {
    if (upstream.value("lost", 0.0) > 0) lost.push_back(name + ' ' + losses_of(upstream));
    if (upstream.value("queued", 0.0) > 0) queued.push_back(name + ' ' + exact(upstream, "queued"));
  }
  Lines alarms;
  if (!lost.empty()) alarms.push_back(escape_controls(fmt::format("MESSAGES LOST: {}", fmt::join(lost, "; "))));
  if (!queued.empty()) alarms.push_back(escape_controls(fmt::format("MESSAGES QUEUED: {}", fmt::join(queued, "; "))));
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

void add_servers(Overview& overview, const std::string& name, const Json& upstream) {
  for (const Json& server : upstream.at("servers")) {
    const std::string host = text_in(server, "host");
    overview.servers.push_back({server.at("state") == "up",
                                {name, text_in(server, "address") + (host.empty() ? "" : " (" + host + ")"),
                                 text_in(server, "state") + (server.at("backup") == true ? " (backup)" : ""),
                                 exact(server, "connections"), brief_count(number_in(server, "connects")),
                                 brief_count(number_in(server, "connect_failures")), text_in(server, "last_error")}});
  }
  if (const std::string error = text_in(upstream, "dns_error"); !error.empty() || upstream.at("servers").empty()) {
    overview.servers.push_back({false, {name, "-", "unresolved", "", "", "", error}});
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
  Overview overview{.summary = summary_of(now), .alarms = alarms_of(now.at("upstreams"))};
  add_listeners(overview, before.at("listeners"), now.at("listeners"), seconds);
  for (const auto& [name, upstream] : now.at("upstreams").items()) add_servers(overview, name, upstream);
  add_workers(overview, before.at("workers"), now.at("workers"), seconds);
  for (const auto& [file, entry] : now.at("certificates").items())
    overview.certificates.add({file, text_in(entry, "expires")});
  return overview;
}

Table server_table(const std::vector<ServerView>& servers) {
  Table table({"UPSTREAM", "SERVER", "STATE", ">OPEN", ">CONNECTS", ">FAILED", "LAST ERROR"});
  for (const ServerView& server : servers) table.add(server.cells);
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
  for (const Table& table : {listeners, server_table(overview.servers), overview.workers, overview.certificates}) {
    if (table.size() > 0) text += '\n' + joined(table.lines());
  }
  return text;
}

std::string connections_text(const Json& connections, bool closed) {
  std::vector<std::string_view> headings{">ID", "CLIENT", "LISTENER", "SERVER",  ">TIME",
                                         ">IN", ">OUT",   ">MSG IN",  ">MSG OUT"};
  if (closed) {
    headings.insert(headings.end(), {"BY", "REASON", "DETAIL"});
  } else {
    headings.emplace_back(">BUFFERED");
  }
  Table table(headings);
  for (const Json& each : connections) {
    Lines cells{exact(each, "id"),
                text_in(each, "client"),
                text_in(each, "listener"),
                text_in(each, "server", "-"),
                brief_duration(number_in(each, "duration")),
                brief_size(number_in(each, "request_bytes")),
                brief_size(number_in(each, "reply_bytes")),
                brief_count(number_in(each, "request_messages")),
                brief_count(number_in(each, "reply_messages"))};
    if (closed) {
      cells.insert(cells.end(), {text_in(each, "closed_by"), text_in(each, "reason"), text_in(each, "detail")});
    } else {
      cells.push_back(brief_size(number_in(each, "buffered_bytes")));
    }
    table.add(std::move(cells));
  }
  return joined(table.lines());
}

}  // namespace culvert::admin
