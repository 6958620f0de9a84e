#include "daemon/admin/commands.h"

#include <fmt/core.h>
#include <unistd.h>

#include <sstream>
#include <thread>

#include "core/base/text.h"
#include "daemon/admin/client.h"
#include "daemon/admin/connection_views.h"
#include "daemon/admin/documents.h"
#include "daemon/admin/raw_tap.h"
#include "daemon/admin/terminal.h"

namespace culvert::admin {
namespace {

constexpr Duration kRateSample = 200ms;
constexpr Duration kConnectionRateSample = 1s;  // one connection's traffic is sparser than a listener's
constexpr Duration kTopInterval = 1s;
constexpr Duration kDrainPoll = 50ms;
constexpr Duration kShortTimeout = 3s;

void print_error(const std::string& text) {
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) fmt::print(stderr, "{}\n", escape_controls(line));
}

void flush_output() {
  if (std::fflush(stdout) != 0) throw std::system_error(errno, std::generic_category(), "cannot write the output");
}

int with_daemon(const Target& target, const std::function<void(Client&)>& command) {
  try {
    Client client(target);
    command(client);
    flush_output();
    return 0;
  } catch (const std::exception& error) {
    print_error(error.what());
    return 1;
  }
}

std::string connection_count(const Json& count) {
  return fmt::format("{} connection{}", count.get<uint64_t>(), count == 1 ? "" : "s");
}

Json server_request(const char* command, const ServerOptions& server) {
  return {{"command", command}, {"upstream", server.upstream}, {"server", server.address}};
}

Json request_status(Client& client, Duration timeout = 30s) { return client.request({{"command", "status"}}, timeout); }

struct ConnectionSample {
  TimePoint time{};
  Json connections{};

  double seconds_since(const ConnectionSample& earlier) const { return to_seconds(time - earlier.time); }
};

Json connections_request(const char* command, const ConnectionsOptions& options) {
  return {{"command", command},
          {"client", options.client},
          {"listener", options.listener},
          {"stale", options.stale},
          {"closed", options.closed}};
}

ConnectionSample request_connections(Client& client, const ConnectionsOptions& options, Duration timeout = 30s) {
  return {Clock::now(),
          std::move(client.request(connections_request("connections", options), timeout).at("connections"))};
}

ConnectionSample request_open_and_closed(Client& client) {
  ConnectionSample all = request_connections(client, {}, kShortTimeout);
  ConnectionSample closed = request_connections(client, {.closed = true}, kShortTimeout);
  for (Json& each : closed.connections) all.connections.push_back(std::move(each));
  return all;
}

void list_connections(Client& client, const ConnectionsOptions& options) {
  ConnectionSample sample = request_connections(client, options);
  if (options.sort == "rate") {
    std::this_thread::sleep_until(sample.time + kConnectionRateSample);
    const ConnectionSample before = std::exchange(sample, request_connections(client, options));
    add_rates(sample.connections, before.connections, sample.seconds_since(before));
  }
  Json& list = sample.connections;
  if (!options.sort.empty()) sort_connections(list, options.sort);
  fmt::print("{}", options.json ? list.dump(2, ' ', true) + '\n' : connections_text(list, options.closed));
}

void close_connections(Client& client, const ConnectionsOptions& options) {
  if (options.close == "all") {
    const Json count = client.request_once(connections_request("close_all", options)).at("closed");
    return fmt::print("{}",
                      options.json ? json_line({{"closed_count", count}}) : "closed " + connection_count(count) + '\n');
  }
  const uint64_t id = std::stoull(options.close);
  client.request_once({{"command", "close"}, {"id", id}});
  fmt::print("{}", options.json ? json_line({{"closed", id}}) : fmt::format("closed connection {}\n", id));
}

void show_live(Client& client, const TopOptions& options) {
  Json before = request_status(client);
  ConnectionSample connections = options.clients ? request_open_and_closed(client) : ConnectionSample();
  Terminal terminal;
  Dashboard dashboard;
  std::this_thread::sleep_for(kRateSample);
  while (true) {
    const TimePoint next = Clock::now() + kTopInterval;
    try {
      Json now = request_status(client, kShortTimeout);
      dashboard.add(overview_of(before, now));
      before = std::move(now);
      if (options.clients) {
        const ConnectionSample earlier = std::exchange(connections, request_open_and_closed(client));
        dashboard.set_clients(
            client_table(connections.connections, earlier.connections, connections.seconds_since(earlier)));
      }
    } catch (const std::runtime_error& error) {
      dashboard.set_problem(error.what());
    }
    for (auto event = Terminal::Event::redraw; event != Terminal::Event::time; event = terminal.wait_until(next)) {
      if (event == Terminal::Event::quit) return;
      terminal.show(dashboard.draw(terminal.size()));
    }
  }
}

// A client's bytes must not drive the user's terminal.
void print_raw(const std::string& bytes) {
  static const bool is_terminal = isatty(STDOUT_FILENO) != 0;
  fmt::print("{}", is_terminal ? printable(bytes) + '\n' : bytes);
}

// Until the stream ends or `wanted` has been counted down.
void print_messages(LineChannel& stream, bool raw, uint64_t& wanted) {
  while (wanted > 0) {
    const auto line = stream.read_line(kOff);
    if (!line) return;
    if (line->starts_with(PrintingTap::kCommentPrefix)) {
      print_error(*line);
    } else {
      raw ? print_raw(RawTap::bytes_of(*line)) : fmt::print("{}\n", escape_controls(*line));
      if (!line->starts_with(RawTap::kPartPrefix)) --wanted;
    }
    if (!stream.has_line()) flush_output();
  }
}

}  // namespace

int reload(const Target& target) {
  return with_daemon(target, [](Client& client) {
    const Json result = client.request_once({{"command", "reload"}});
    for (const Json& warning : result.at("warnings")) print_error("warning: " + warning.get<std::string>());
    const size_t stale = result.value("stale", size_t{0});
    if (stale == 0) return fmt::print("reloaded\n");
    fmt::print("reloaded; stale connections: {} (they keep their old steps; see culvert connections --stale)\n", stale);
  });
}

int upgrade(const Target& target) {
  return with_daemon(target, [](Client& client) {
    const Json result = client.request_once({{"command", "upgrade"}});
    fmt::print("upgraded: {} moved\n", connection_count(result.at("moved")));
    if (result.at("staying") != 0) {
      fmt::print("{} could not move and will finish in the old process\n", connection_count(result.at("staying")));
    }
  });
}

int health(const Target& target) {
  return with_daemon(target, [](Client& client) {
    if (client.request({{"command", "health"}}, kShortTimeout).at("ready") != true) {
      throw std::runtime_error("not ready: the daemon is starting or stopping");
    }
    fmt::print("ready\n");
  });
}

int status(const Target& target, const StatusOptions& options) {
  return with_daemon(target, [&](Client& client) {
    const TimePoint asked = Clock::now();
    const Json first = request_status(client);
    if (options.json) return fmt::print("{}\n", first.dump(2, ' ', true));
    std::this_thread::sleep_until(asked + kRateSample);
    fmt::print("{}", status_text(overview_of(first, request_status(client))));
  });
}

int top(const Target& target, const TopOptions& options) {
  return with_daemon(target, [&](Client& client) { show_live(client, options); });
}

int connections(const Target& target, const ConnectionsOptions& options) {
  return with_daemon(target, [&](Client& client) {
    options.close.empty() ? list_connections(client, options) : close_connections(client, options);
  });
}

int drain(const Target& target, const DrainOptions& options) {
  return with_daemon(target, [&](Client& client) {
    Json request = server_request("drain", options.server);
    request["close"] = options.close;
    Json open = client.request(request).at("connections");
    if (open != 0) fmt::print("draining {}: {} still open\n", options.server.address, connection_count(open));
    flush_output();
    while (open != 0 && options.wait) {
      std::this_thread::sleep_for(kDrainPoll);
      open = client.request(server_request("remaining", options.server)).at("connections");
    }
    if (open == 0) fmt::print("drained {}\n", options.server.address);
  });
}

int enable(const Target& target, const ServerOptions& options) {
  return with_daemon(target, [&](Client& client) {
    client.request(server_request("enable", options));
    fmt::print("enabled {}\n", options.address);
  });
}

int tap(const Target& target, const TapOptions& options) {
  return with_daemon(target, [&](Client& client) {
    // An upgrade ends the stream, and the tap goes on with the new engine.
    for (uint64_t wanted = options.count.value_or(UINT64_MAX); wanted > 0;) {
      client.request({{"command", "tap"},
                      {"listener", options.listener},
                      {"client", options.client},
                      {"payload", options.payload},
                      {"raw", options.raw},
                      {"dropped", options.dropped}});
      print_error(fmt::format("{} tapping {}", PrintingTap::kCommentPrefix, options.listener));
      print_messages(client.stream(), options.raw, wanted);
      if (wanted > 0) std::this_thread::sleep_for(kDrainPoll);
    }
  });
}

}  // namespace culvert::admin
