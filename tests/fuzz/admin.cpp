#include <sys/socket.h>

#include <boost/asio/io_context.hpp>
#include <nlohmann/json.hpp>

#include "config/config.h"
#include "core/runtime/runtime.h"
#include "daemon/admin/admin_server.h"
#include "daemon/http/metrics_server.h"
#include "tests/fuzz/target.h"

// The input goes to both the admin socket and the metrics endpoint of a real runtime that has no traffic.
namespace culvert::fuzz {
namespace {

// The kernel gives it a name of its own, which needs no file.
Descriptor nameless_listener() {
  Descriptor listener(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0));
  const sockaddr address{AF_UNIX};
  assert(bind(listener.get(), &address, sizeof address.sa_family) == 0 && listen(listener.get(), 1) == 0);
  return listener;
}

LoadedSpec quiet_spec() {
  LoadedSpec spec = config::plain_proxy("127.0.0.1:1", {"unix:/fuzz/server"});
  const auto listener = std::make_shared<ListenerSpec>(*spec.listeners.front());
  listener->listen = {{Address::of({*IpAddress::parse("127.0.0.1"), 0})}};
  spec.listeners = {listener};
  spec.workers = 1;
  spec.pin_workers = Pinning::never;
  return spec;
}

class Daemon final : public admin::Control {
 public:
  Daemon() {
    admin_.set_accepting(true);
    metrics_.set_accepting(true);
  }

  std::string ask_admin(Bytes request) { return ask(admin_, request); }
  std::string ask_metrics(Bytes request) { return ask(metrics_, request); }

 private:
  Runtime& runtime() override { return runtime_; }
  admin::ServiceInfo service() const override { return {}; }
  bool ready() const override { return true; }
  bool upgrading() const override { return false; }
  void reload(std::function<void(const admin::ReloadResult&)> done) override { done({}); }
  void upgrade(std::function<void(const admin::UpgradeResult&)> done) override { done({.error = "not here"}); }

  // Sends the request in two pieces and a FIN, and returns all that comes before the server's FIN.
  std::string ask(const admin::RequestServer& server, Bytes request) {
    SocketAddress address;
    const Descriptor client(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0));
    assert(getsockname(server.socket(), address.get(), &address.size) == 0);
    assert(connect(client.get(), address.get(), address.size) == 0);
    for (const Bytes piece : {request.substr(0, request.size() / 2), request.substr(request.size() / 2)}) {
      send(client.get(), piece.data(), piece.size(), MSG_NOSIGNAL);
      io_.poll();
    }
    shutdown(client.get(), SHUT_WR);

    std::string reply;
    for (std::array<char, 16 * kKiB> chunk;;) {
      const ssize_t size = recv(client.get(), chunk.data(), chunk.size(), 0);
      if (size > 0) {
        reply.append(chunk.data(), static_cast<size_t>(size));
      } else if (size < 0 && errno == EAGAIN) {
        io_.run_one();
      } else {
        return reply;
      }
    }
  }

  boost::asio::io_context io_;
  Runtime runtime_{io_, quiet_spec(), {}};
  admin::AdminServer admin_{io_, nameless_listener(), *this};
  admin::MetricsServer metrics_{io_, nameless_listener(), *this};
};

}  // namespace

void test_one(Bytes input) {
  static auto* const daemon = new Daemon;

  const std::string line = daemon->ask_admin(input);
  if (!line.empty() || input.find('\n') != Bytes::npos) {
    assert(line.find('\n') == line.size() - 1 && nlohmann::json::parse(line).is_object());
  }

  const std::string page = daemon->ask_metrics(input);
  if (page.empty()) {
    // Beast judges a version only once it has as many bytes as a good one and its line end.
    assert(input.substr(0, input.size() - std::min<size_t>(input.size(), 10)).find("\r\n\r\n") == Bytes::npos);
  } else if (!input.starts_with("HEAD ")) {
    const size_t body_size = page.size() - page.find("\r\n\r\n") - 4;
    assert(page.starts_with("HTTP/1.1 ") && page.find(fmt::format("Length: {}\r\n", body_size)) != Bytes::npos);
  }
}

}  // namespace culvert::fuzz
