#include "core/runtime/dns_lookup.h"

#include <ares.h>

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <climits>
#include <cstring>
#include <map>

#include "core/net/address.h"

namespace culvert {
namespace {

// Each server is asked twice, and has one second and then two.
constexpr int kDnsTimeoutMs = 1000;
constexpr int kDnsTries = 2;

std::string explain_dns_status(int status) {
  switch (status) {
    case ARES_ENOTFOUND:
      return "no such name";
    case ARES_SUCCESS:
    case ARES_ENODATA:
      return "the name has no address";
    case ARES_ETIMEOUT:
      return "no DNS server answered";
    case ARES_ECONNREFUSED:
      return "the DNS servers are unreachable, or refused or failed the query";
    default:
      return ares_strerror(status);
  }
}

DnsResult read_dns_answer(const ares_addrinfo& answer) {
  DnsResult result;
  int ttl = INT_MAX;
  for (const ares_addrinfo_cname* alias = answer.cnames; alias; alias = alias->next) ttl = std::min(ttl, alias->ttl);
  for (const ares_addrinfo_node* node = answer.nodes; node; node = node->ai_next) {
    SocketAddress address;
    std::memcpy(address.get(), node->ai_addr, node->ai_addrlen);
    result.addresses.push_back(address.endpoint().ip);
    ttl = std::min(ttl, node->ai_ttl);
  }
  std::ranges::sort(result.addresses);
  result.addresses.erase(std::unique(result.addresses.begin(), result.addresses.end()), result.addresses.end());
  result.ttl = std::chrono::seconds(ttl);
  return result;
}

}  // namespace

class DnsLookup : public std::enable_shared_from_this<DnsLookup> {
 public:
  DnsLookup(boost::asio::io_context& io, std::function<void(DnsResult)> done)
      : io_(io), done_(std::move(done)), timer_(io) {}
  DnsLookup(const DnsLookup&) = delete;
  ~DnsLookup() {
    if (channel_) ares_destroy(channel_);
  }

  void start(const std::string& host, const std::vector<Endpoint>& servers) {
    if (const int status = open_channel(servers); status != ARES_SUCCESS) return finish(status, 0, nullptr);
    // Sorting would connect a socket to each address.
    const ares_addrinfo_hints hints{.ai_flags = ARES_AI_NOSORT | ARES_AI_ENVHOSTS, .ai_family = AF_UNSPEC};
    const auto on_answer = [](void* self, int status, int timeouts, ares_addrinfo* answer) {
      if (status != ARES_EDESTRUCTION) static_cast<DnsLookup*>(self)->finish(status, timeouts, answer);
      ares_freeaddrinfo(answer);
    };
    ares_getaddrinfo(channel_, host.c_str(), nullptr, &hints, on_answer, this);
    has_waited_ = true;
    wait();
  }

 private:
  using Waitable = boost::asio::posix::stream_descriptor;

  // c-ares owns the descriptor.
  struct Socket {
    Socket(boost::asio::io_context& io, int fd) : descriptor(io) {
      boost::system::error_code ignored;  // the lookup then times out
      descriptor.assign(fd, ignored);
    }
    ~Socket() { descriptor.release(); }

    Waitable descriptor;
    bool wants_write = false;
  };

  int open_channel(const std::vector<Endpoint>& servers) {
    ares_options options{.timeout = kDnsTimeoutMs, .tries = kDnsTries, .sock_state_cb_data = this};
    options.sock_state_cb = [](void* data, ares_socket_t fd, int wants_read, int wants_write) {
      auto& self = *static_cast<DnsLookup*>(data);
      if (wants_read || wants_write) {
        self.sockets_.try_emplace(fd, self.io_, fd).first->second.wants_write = wants_write;
      } else {
        self.sockets_.erase(fd);
      }
    };
    const int status =
        ares_init_options(&channel_, &options, ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB);
    if (status != ARES_SUCCESS || servers.empty()) return status;
    std::string list;
    for (const Endpoint& server : servers) list += (list.empty() ? "" : ",") + server.to_string();
    return ares_set_servers_ports_csv(channel_, list.c_str());
  }

  // Waits for whatever c-ares wants next. The first event starts all waits afresh.
  void wait() {
    if (is_finished_) return;
    const auto then_process = [this](int readable, int writable) {
      return [weak = weak_from_this(), readable, writable](const boost::system::error_code& error) {
        const std::shared_ptr<DnsLookup> self = weak.lock();
        if (error || !self || self->is_finished_) return;
        ares_process_fd(self->channel_, readable, writable);
        self->wait();
      };
    };
    for (auto& [fd, socket] : sockets_) {
      if (!socket.descriptor.is_open()) continue;
      socket.descriptor.cancel();
      socket.descriptor.async_wait(Waitable::wait_read, then_process(fd, ARES_SOCKET_BAD));
      if (socket.wants_write) socket.descriptor.async_wait(Waitable::wait_write, then_process(ARES_SOCKET_BAD, fd));
    }
    timeval longest{.tv_sec = 1}, storage{};
    const timeval* left = ares_timeout(channel_, &longest, &storage);
    timer_.expires_after(std::chrono::seconds(left->tv_sec) + std::chrono::microseconds(left->tv_usec));
    timer_.async_wait(then_process(ARES_SOCKET_BAD, ARES_SOCKET_BAD));
  }

  void finish(int status, int timeouts, const ares_addrinfo* answer) {
    is_finished_ = true;
    DnsResult result = status == ARES_SUCCESS ? read_dns_answer(*answer) : DnsResult{};
    if (result.addresses.empty()) result.error = explain_dns_status(status);
    result.lost_queries = timeouts > 0;
    if (!has_waited_) result.ttl.reset();
    boost::asio::post(io_, [weak = weak_from_this(), result = std::move(result)]() mutable {
      if (const std::shared_ptr<DnsLookup> self = weak.lock()) self->done_(std::move(result));
    });
  }

  boost::asio::io_context& io_;
  std::function<void(DnsResult)> done_;
  boost::asio::steady_timer timer_;
  std::map<int, Socket> sockets_;
  ares_channel channel_ = nullptr;
  bool has_waited_ = false;
  bool is_finished_ = false;
};

std::shared_ptr<DnsLookup> look_up(boost::asio::io_context& io, const std::string& host,
                                   const std::vector<Endpoint>& servers, std::function<void(DnsResult)> done) {
  auto lookup = std::make_shared<DnsLookup>(io, std::move(done));
  lookup->start(host, servers);
  return lookup;
}

}  // namespace culvert
