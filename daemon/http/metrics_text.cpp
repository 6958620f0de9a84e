#include "daemon/http/metrics_text.h"

#include <fmt/compile.h>

#include <map>
#include <numeric>
#include <span>

#include "core/base/text.h"

namespace culvert::admin {
namespace {

constexpr size_t kMostStepsWithZeros = 1000;

std::string label(std::string_view name, std::string_view value) {
  std::string text = fmt::format("{}=\"", name);
  for (const char byte : value) {
    if (byte == '\\' || byte == '"' || byte == '\n') text += '\\';
    text += byte == '\n' ? 'n' : byte;
  }
  return text + '"';
}

double unix_time(std::chrono::system_clock::time_point time) {
  return static_cast<double>(time.time_since_epoch() / 1s);
}

// Samples belong to the family that was begun last.
class Exposition {
 public:
  void begin(std::string_view name, std::string_view type, std::string_view help) {
    name_ = name;
    fmt::format_to(fmt::appender(text_), "# HELP culvert_{0} {1}\n# TYPE culvert_{0} {2}\n", name, help, type);
  }

  void show_zeros(bool show) { show_zeros_ = show; }

  // `more` is a second run of labels, which starts with a comma.
  template <class Number>
  void sample(std::string_view labels, Number value, std::string_view more = "", std::string_view suffix = "") {
    if (labels.empty()) {
      fmt::format_to(fmt::appender(text_), "culvert_{} {}\n", name_, value);
    } else {
      fmt::format_to(fmt::appender(text_), FMT_COMPILE("culvert_{}{}{{{}{}}} {}\n"), name_, suffix, labels, more,
                     value);
    }
  }

  void count(std::string_view labels, uint64_t value, std::string_view more = "") {
    if (value > 0 || show_zeros_) sample(labels, value, more);
  }

  void single(std::string_view name, std::string_view type, std::string_view help, double value) {
    begin(name, type, help);
    sample("", value);
  }

  // `per_unit` of the histogram's values make one of the family's unit.
  void begin_histogram(std::string_view name, std::string_view help, double per_unit) {
    begin(name, "histogram", help);
    per_unit_ = per_unit;
    for (size_t bucket = 0; bucket < bounds_.size(); ++bucket) {
      bounds_[bucket] = fmt::format(",le=\"{}\"", static_cast<double>(Histogram::upper_bound(bucket)) / per_unit);
    }
    bounds_.back() = ",le=\"+Inf\"";
  }

  void histogram(std::string_view labels, const Histogram& histogram) {
    std::array<uint64_t, Histogram::kBuckets> up_to{};
    std::partial_sum(histogram.counts.begin(), histogram.counts.end(), up_to.begin());
    if (up_to.back() == 0 && !show_zeros_) return;
    for (size_t bucket = 0; bucket < up_to.size(); ++bucket) sample(labels, up_to[bucket], bounds_[bucket], "_bucket");
    sample(labels, static_cast<double>(histogram.sum) / per_unit_, "", "_sum");
    sample(labels, up_to.back(), "", "_count");
  }

  std::string text() const { return fmt::to_string(text_); }

 private:
  fmt::memory_buffer text_;
  std::string_view name_;
  std::array<std::string, Histogram::kBuckets> bounds_;
  double per_unit_ = 1;
  bool show_zeros_ = true;
};

// Things with their labels, which are written once for all families.
template <class Thing>
using Labelled = std::vector<std::pair<std::string, const Thing*>>;

std::vector<std::string> further_labels(std::string_view name, std::span<const std::string_view> values) {
  std::vector<std::string> labels;
  for (const std::string_view value : values) labels.push_back(',' + label(name, value));
  return labels;
}

template <class Thing>
void write_counter(Exposition& out, std::string_view name, std::string_view help, const Labelled<Thing>& things,
                   uint64_t Thing::*counter) {
  out.begin(name, "counter", help);
  for (const auto& [labels, thing] : things) out.count(labels, thing->*counter);
}

void write_service(Exposition& out, const Report& report, const ServiceInfo& service, bool ready) {
  out.begin("build_info", "gauge", "The running version, as a label.");
  out.sample(label("version", CULVERT_VERSION), 1);
  out.single("start_time_seconds", "gauge", "When the service started, in Unix time.", unix_time(service.started));
  out.single("ready", "gauge", "1 once started and until told to stop.", ready);
  out.begin("reloads_total", "counter", "Reloads, by result.");
  out.sample(label("result", "ok"), service.reloads);
  out.sample(label("result", "failed"), service.failed_reloads);
  out.single("last_reload_successful", "gauge", "0 if the latest reload was refused.",
             service.last_reload_error.empty());
  out.begin("upgrades_total", "counter", "Upgrades, by result.");
  out.sample(label("result", "ok"), service.upgrades);
  out.sample(label("result", "failed"), service.failed_upgrades);
  out.begin("lost_log_lines_total", "counter", "Log lines dropped because the log was not being read.");
  out.sample("", service.lost_log_lines);
  out.begin("buffered_bytes", "gauge", "Bytes held for all connections.");
  out.sample("", report.buffered_bytes);
  out.begin("memory_limit_bytes", "gauge", "The most that may be buffered.");
  out.sample("", report.memory_limit);
  out.begin("stale_connections", "gauge", "Open connections that keep the steps of an earlier configuration.");
  out.sample("", report.stale);

  out.begin("certificate_expiry_timestamp_seconds", "gauge", "When a certificate expires, in Unix time.");
  std::map<std::string, double> expiries;  // listeners may share a file
  for (const auto& [file, expires] : report.certificates) expiries.emplace(file, unix_time(expires));
  for (const auto& [file, expiry] : expiries) out.sample(label("file", file), expiry);
}

void write_workers(Exposition& out, const std::vector<WorkerReport>& reports) {
  Labelled<WorkerReport> workers;
  for (const auto& worker : reports) workers.emplace_back(label("worker", std::to_string(workers.size())), &worker);
  out.begin("worker_connections", "gauge", "Open connections of a worker.");
  for (const auto& [labels, worker] : workers) out.sample(labels, worker->connections);
  out.begin("worker_cpu_seconds_total", "counter", "CPU time of a worker's thread.");
  for (const auto& [labels, worker] : workers) out.sample(labels, to_seconds(worker->cpu_time));
}

void write_flows(Exposition& out, const Labelled<FlowCounters>& flows) {
  write_counter(out, "bytes_total", "Bytes read.", flows, &FlowCounters::bytes);
  write_counter(out, "messages_total", "Messages that left the stages.", flows, &FlowCounters::messages);
  write_counter(out, "bad_frames_total", "Frames that could not be decoded or encoded.", flows,
                &FlowCounters::bad_frames);
  write_counter(out, "stray_bytes_total", "Bytes that were skipped between frames.", flows, &FlowCounters::stray_bytes);
  write_counter(out, "dropped_messages_total", "Messages that a stage dropped.", flows, &FlowCounters::dropped);
  write_counter(out, "answered_messages_total", "Answers that culvert itself sent to clients.", flows,
                &FlowCounters::answered);
  write_counter(out, "unset_messages_total", "Messages that had no place for a field of a set step.", flows,
                &FlowCounters::unset);
  write_counter(out, "keyless_messages_total", "Messages that lacked the key of their upstream.", flows,
                &FlowCounters::keyless);
  write_counter(out, "mirror_dropped_total", "Messages that a slow mirror lost; without decode, mirrors cut off.",
                flows, &FlowCounters::mirror_dropped);
  out.begin("pauses_total", "counter", "Times that reading paused, by reason.");
  const auto reasons = further_labels("reason", kPauseNames);
  for (const auto& [labels, flow] : flows) {
    for (size_t reason = static_cast<size_t>(Pause::none) + 1; reason < reasons.size(); ++reason) {
      out.count(labels, flow->pauses[reason], reasons[reason]);
    }
  }
  out.begin_histogram("message_size_bytes", "Sizes of frames as they leave.", 1);
  for (const auto& [labels, flow] : flows) out.histogram(labels, flow->sizes);
}

void write_routes(Exposition& out, const Labelled<ListenerReport>& listeners) {
  size_t step_count = 0;
  for (const auto& entry : listeners) {
    for (const RouteReport& route : entry.second->routes) step_count += route.steps[Direction::request].size();
  }
  const bool shows_zeros = step_count <= kMostStepsWithZeros;
  out.show_zeros(shows_zeros);
  Labelled<RouteReport> routes;
  Labelled<StepTotal> steps;
  for (const auto& [of_listener, listener] : listeners) {
    for (const RouteReport& route : listener->routes) {
      const std::string& labels = routes.emplace_back(of_listener + ',' + label("route", route.name), &route).first;
      for (const Direction direction : kDirections) {
        const StepTotal* total = route.steps[direction].data();
        for (const StepOutline& step : route.outline->steps[direction]) {
          if (shows_zeros || total->taken > 0) {
            steps.emplace_back(fmt::format(R"({},direction="{}",step="{}",kind="{}")", labels, name_of(direction),
                                           step.position, step.kind),
                               total);
          }
          ++total;
        }
      }
    }
  }
  write_counter(out, "route_connections_total", "Client connections that took a route.", routes,
                &RouteReport::connections);
  write_counter(out, "step_messages_total", "Messages that a step took.", steps, &StepTotal::taken);
  write_counter(out, "step_ended_messages_total", "Messages whose way a step ended.", steps, &StepTotal::ended);
}

void write_listeners(Exposition& out, const std::vector<ListenerReport>& reports) {
  out.show_zeros(reports.size() <= kMostWithZeros);
  Labelled<ListenerReport> listeners;
  Labelled<FlowCounters> flows;
  const auto directions = further_labels("direction", kDirectionNames);
  for (const ListenerReport& listener : reports) {
    const std::string& labels = listeners.emplace_back(label("listener", listener.name), &listener).first;
    for (size_t way = 0; way < directions.size(); ++way) {
      flows.emplace_back(labels + directions[way], &listener.counters.flows[way]);
    }
  }
  out.begin("connections", "gauge", "Open client connections.");
  for (const auto& [labels, listener] : listeners) out.sample(labels, listener->connections);
  out.begin("connections_accepted_total", "counter", "Client connections accepted.");
  for (const auto& [labels, listener] : listeners) out.count(labels, listener->counters.accepted);
  out.begin("connections_closed_total", "counter", "Client connections that ended or were refused, by reason.");
  const auto reasons = further_labels("reason", kCloseReasonNames);
  for (const auto& [labels, listener] : listeners) {
    for (size_t reason = 0; reason < reasons.size(); ++reason) {
      out.count(labels, listener->counters.closed[reason], reasons[reason]);
    }
  }
  out.begin("listener_stale_connections", "gauge", "A listener's connections that keep earlier steps.");
  for (const auto& [labels, listener] : listeners) out.count(labels, listener->stale);
  write_flows(out, flows);
  write_routes(out, listeners);
}

void write_servers(Exposition& out, const Labelled<ServerReport>& servers) {
  out.begin("server_up", "gauge", "1 if a server is up and not draining.");
  for (const auto& [labels, server] : servers) out.sample(labels, int{server->state == "up"});
  out.begin("server_draining", "gauge", "1 if a server is draining.");
  for (const auto& [labels, server] : servers) out.sample(labels, int{server->state == "draining"});
  out.begin("server_connections", "gauge", "Open connections to a server.");
  for (const auto& [labels, server] : servers) out.sample(labels, server->connections);
  write_counter(out, "server_connects_total", "Connections made to a server.", servers, &ServerReport::connects);
  write_counter(out, "server_connect_failures_total", "Failed attempts to connect to a server.", servers,
                &ServerReport::connect_failures);
  out.begin("server_active", "gauge", "With balance: failover, 1 for the server in use.");
  for (const auto& [labels, server] : servers) {
    if (server->active) out.sample(labels, int{*server->active});
  }
  out.begin("server_last_error_timestamp_seconds", "gauge", "When a server last failed, until it is healthy again.");
  for (const auto& [labels, server] : servers) {
    if (!server->last_error.empty()) out.sample(labels, unix_time(server->last_error_at));
  }
}

void write_server_traffic(Exposition& out, const Labelled<ServerReport>& servers) {
  out.begin("server_messages_total", "counter", "Messages sent to a server.");
  for (const auto& [labels, server] : servers) out.count(labels, server->traffic.messages);
  out.begin("server_bytes_total", "counter", "Bytes sent to a server.");
  for (const auto& [labels, server] : servers) out.count(labels, server->traffic.bytes);
  out.begin("server_backlog_bytes", "gauge", "Bytes for a server that it has not taken yet.");
  for (const auto& [labels, server] : servers) out.sample(labels, server->traffic.backlog_bytes);
  out.begin("server_reply_seconds", "summary", "Time from a request to a server's reply, in the last minute.");
  for (const auto& [labels, server] : servers) {
    if (const std::optional<Percentiles>& time = server->traffic.reply_time) {
      out.sample(labels, to_seconds(time->p50), R"(,quantile="0.5")");
      out.sample(labels, to_seconds(time->p99), R"(,quantile="0.99")");
    }
  }
}

void write_delivery(Exposition& out, const Labelled<UpstreamReport>& upstreams) {
  // Always with its zeros: increase() cannot see a loss that begins a series.
  out.begin("lost_messages_total", "counter", "Messages that may not have reached a server, by reason.");
  const auto reasons = further_labels("reason", kLossReasonNames);
  for (const auto& [labels, upstream] : upstreams) {
    for (size_t reason = 0; reason < reasons.size(); ++reason) {
      out.sample(labels, upstream->counters.lost[reason], reasons[reason]);
    }
  }
  out.begin("retried_messages_total", "counter", "Messages that were sent once more, and so may have arrived twice.");
  for (const auto& [labels, upstream] : upstreams) out.count(labels, upstream->counters.retried);
  out.begin("queued_messages", "gauge", "Messages in an upstream's disk queue.");
  for (const auto& [labels, upstream] : upstreams) out.sample(labels, upstream->queued);
  out.begin("waiting_messages", "gauge", "Messages in memory that no server of an upstream has yet.");
  for (const auto& [labels, upstream] : upstreams) out.sample(labels, upstream->waiting);
  out.begin("waiting_clients", "gauge", "Clients that wait for a server of an upstream to have a place.");
  for (const auto& [labels, upstream] : upstreams) out.sample(labels, upstream->waiting_clients);
}

void write_upstreams(Exposition& out, const std::vector<UpstreamReport>& reports) {
  constexpr double kMicrosecondsPerSecond = 1e6;
  out.show_zeros(reports.size() <= kMostWithZeros);
  Labelled<UpstreamReport> upstreams;
  Labelled<ServerReport> servers;
  for (const UpstreamReport& upstream : reports) {
    const std::string& labels = upstreams.emplace_back(label("upstream", upstream.name), &upstream).first;
    for (const auto& server : upstream.servers)
      servers.emplace_back(labels + ',' + label("server", server.name), &server);
  }
  write_servers(out, servers);
  write_server_traffic(out, servers);
  write_delivery(out, upstreams);
  out.begin("upstream_dns_failing", "gauge", "1 if the latest lookup of one of an upstream's names failed.");
  for (const auto& [labels, upstream] : upstreams) out.sample(labels, int{!upstream->dns_error.empty()});
  out.begin("upstream_unmatched_replies_total", "counter", "Multiplexed replies that were late or never asked for.");
  for (const auto& [labels, upstream] : upstreams) out.count(labels, upstream->counters.unmatched_replies);
  out.begin_histogram("upstream_connect_seconds", "Time to connect to a server.", kMicrosecondsPerSecond);
  for (const auto& [labels, upstream] : upstreams) out.histogram(labels, upstream->counters.connect_time);
  out.begin_histogram("upstream_reply_seconds", "Time from a multiplexed request to its reply.",
                      kMicrosecondsPerSecond);
  for (const auto& [labels, upstream] : upstreams) out.histogram(labels, upstream->counters.reply_time);
}

void write_counted(Exposition& out, const std::vector<Counted>& all) {
  out.begin("counted_total", "counter", "Messages that count steps have seen, by the value of a field.");
  for (const auto& [name, value, count] : all) {
    out.sample(label("name", printable(name)) + ',' + label("value", printable(value)), count);
  }
}

}  // namespace

std::string metrics_text(const Report& report, const ServiceInfo& service, bool ready) {
  Exposition out;
  write_service(out, report, service, ready);
  write_workers(out, report.workers);
  write_listeners(out, report.listeners);
  write_upstreams(out, report.upstreams);
  write_counted(out, report.counted);
  return out.text();
}

}  // namespace culvert::admin
