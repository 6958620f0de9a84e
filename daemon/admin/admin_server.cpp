#include "daemon/admin/admin_server.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/log.h"
#include "core/base/text.h"
#include "core/runtime/runtime.h"
#include "daemon/admin/documents.h"
#include "daemon/admin/raw_tap.h"
#include "daemon/admin/tap_queue.h"

namespace culvert::admin {
namespace {

struct Call {
  Control& control;
  const std::shared_ptr<Caller>& caller;
  const Json& request;

  Runtime& runtime() const { return control.runtime(); }
  std::string text(const char* name) const { return request.at(name).get<std::string>(); }
  bool flag(const char* name) const { return request.value(name, false); }
  void reply(const Json& result = Json::object()) const { caller->reply(json_line(result)); }

  std::optional<IpAddress> client() const {
    const std::string given = request.value("client", "");
    const auto ip = IpAddress::parse(given);
    if (!ip && !given.empty()) throw std::invalid_argument(fmt::format("'{}' is not an IP address", printable(given)));
    return ip;
  }
};

Json refusal(std::string_view cause) { return {{"error", cause}}; }

void serve_reload(const Call& call) {
  call.control.reload([caller = call.caller](const ReloadResult& result) {
    const Json outcome{{"warnings", result.warnings}, {"stale", result.stale}};
    caller->reply(json_line(result.error.empty() ? outcome : refusal(result.error)));
  });
}

void serve_upgrade(const Call& call) {
  call.control.upgrade([caller = call.caller](const UpgradeResult& result) {
    const Json counts{{"moved", result.moved}, {"staying", result.staying}};
    caller->reply(json_line(result.error.empty() ? counts : refusal(result.error)));
  });
}

void serve_health(const Call& call) {
  if (!call.runtime().is_responsive()) throw std::runtime_error("a worker or the boss thread does not answer");
  call.reply({{"ready", call.control.ready()}});
}

void serve_status(const Call& call) {
  call.reply(status_document(call.runtime().report(), call.control.service(), call.control.ready()));
}

std::vector<ConnectionInfo> chosen_connections(const Call& call) {
  const auto client = call.client();
  const std::string listener = call.request.value("listener", "");
  const bool only_stale = call.flag("stale");
  auto connections = call.flag("closed") ? call.runtime().closed_connections() : call.runtime().open_connections();
  if (!listener.empty()) {
    std::erase_if(connections, [&](const ConnectionInfo& each) { return each.listener != listener; });
    // One that a reload has removed may still have connections.
    if (connections.empty() &&
        std::ranges::count(call.runtime().report().listeners, listener, &ListenerReport::name) == 0) {
      throw std::invalid_argument(fmt::format("no listener is named {}", printable(listener)));
    }
  }
  std::erase_if(connections, [&](const ConnectionInfo& each) {
    return (client && each.client.ip != *client) || (only_stale && each.stale.empty());
  });
  return connections;
}

void serve_connections(const Call& call) {
  std::vector<ConnectionInfo> connections = chosen_connections(call);
  std::ranges::sort(connections, {}, [](const ConnectionInfo& each) {
    return std::pair(each.ending ? each.started + each.duration : each.started, each.id);
  });
  call.caller->reply(connections_line(connections));
}

void serve_close(const Call& call) {
  const auto id = call.request.at("id").get<uint64_t>();
  if (call.runtime().close_connections({id}) == 0)
    throw std::invalid_argument(fmt::format("no open connection has id {}", id));
  call.reply();
}

void serve_close_all(const Call& call) {
  std::vector<uint64_t> ids;
  for (const ConnectionInfo& each : chosen_connections(call)) ids.push_back(each.id);
  call.reply({{"closed", call.runtime().close_connections(std::move(ids))}});
}

void serve_remaining(const Call& call) {
  call.reply({{"connections", call.runtime().connections_to(call.text("upstream"), call.text("server"))}});
}

void serve_drain(const Call& call) {
  call.runtime().drain(call.text("upstream"), call.text("server"), call.flag("close"));
  serve_remaining(call);
}

void serve_enable(const Call& call) {
  call.runtime().enable(call.text("upstream"), call.text("server"));
  call.reply();
}

std::shared_ptr<PrintingTap> make_tap(const Call& call) {
  if (call.flag("raw")) return std::make_shared<RawTap>(call.client());
  return std::make_shared<TapQueue>(call.client(), call.flag("payload"), call.flag("dropped"));
}

// Keeps a tap in the runtime for as long as its caller listens.
class Subscription {
 public:
  explicit Subscription(const Call& call) : runtime_(call.runtime()), queue_(make_tap(call)) {
    runtime_.add_tap(call.text("listener"), queue_);
  }
  Subscription(const Subscription&) = delete;
  Subscription& operator=(const Subscription&) = delete;
  ~Subscription() { runtime_.remove_tap(queue_.get()); }

  std::string next() { return std::exchange(reply_, {}) + queue_->take_lines(); }

 private:
  Runtime& runtime_;
  std::shared_ptr<PrintingTap> queue_;
  std::string reply_ = "{}\n";
};

void serve_tap(const Call& call) {
  call.caller->stream([subscription = std::make_shared<Subscription>(call)] { return subscription->next(); });
  if (call.flag("payload") || call.flag("raw")) {
    log::info("user {} taps the payload of listener {}", *call.caller->user(), printable(call.text("listener")));
  }
}

struct Command {
  std::string_view name;
  void (*serve)(const Call&);
  bool during_upgrade = false;
};

constexpr auto kCommands = std::to_array<Command>({
    {"reload", serve_reload},
    {"upgrade", serve_upgrade},
    {"health", serve_health, true},
    {"status", serve_status, true},
    {"connections", serve_connections},
    {"close", serve_close},
    {"close_all", serve_close_all},
    {"drain", serve_drain},
    {"remaining", serve_remaining},
    {"enable", serve_enable},
    {"tap", serve_tap},
});

// Requests are flat, and copying a deeply nested value would recurse.
Json parse_request(Bytes line) {
  Json request = Json::parse(line, nullptr, false);
  if (!request.is_object() || !std::ranges::all_of(request, &Json::is_primitive)) {
    throw std::invalid_argument("a request is one line of JSON, such as {\"command\": \"status\"}");
  }
  return request;
}

void dispatch(const Call& call) {
  const std::string name = call.text("command");
  const auto* command = std::ranges::find(kCommands, name, &Command::name);
  if (command == kCommands.end()) {
    throw std::invalid_argument(
        fmt::format("the daemon, version {}, has no command '{}'", CULVERT_VERSION, printable(name)));
  }
  if (call.control.upgrading() && !command->during_upgrade) return call.reply({{"retry", true}});
  command->serve(call);
}

bool serve_admin(Control& control, const std::shared_ptr<Caller>& caller, Bytes input) {
  try {
    const auto user = caller->user();
    if (user != geteuid() && user != uid_t{0}) {
      throw std::runtime_error("permission denied: the admin socket is for its owner and root");
    }
    const Bytes line = input.substr(0, input.find('\n'));
    if (line.size() > RequestServer::kLongestRequest) throw std::invalid_argument("the request is longer than 16 KiB");
    if (line.size() == input.size()) return false;
    dispatch({control, caller, parse_request(line)});
  } catch (const std::exception& error) {
    caller->reply(json_line(refusal(error.what())));
  }
  return true;
}

}  // namespace

AdminServer::AdminServer(boost::asio::io_context& io, Descriptor listening, Control& control)
    : RequestServer(io, std::move(listening), std::bind_front(serve_admin, std::ref(control))) {}

}  // namespace culvert::admin
