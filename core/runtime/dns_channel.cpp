#include "core/runtime/dns_channel.h"

// What replaces ares_query() came after Debian 12's c-ares.
#define CARES_NO_DEPRECATED
#include <ares.h>
#include <arpa/nameser.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <cstdlib>
#include <cstring>
#include <map>

#include "core/net/address.h"

namespace culvert {
namespace {

// Each server is asked twice, and has one second and then two.
constexpr int kDnsTimeoutMs = 1000;
constexpr int kDnsTries = 2;
// Without EDNS, Consul gives three records at random, and does not say that there are more. c-ares takes no more.
constexpr int kLargestUdpReply = 4096;

DnsReply dns_reply_of(int status, Bytes message) {
  switch (status) {
    case ARES_SUCCESS:
      if (std::optional<DnsRecords> records = DnsRecords::parse(message)) return {std::move(*records)};
      return {{}, true, "the DNS server's reply is malformed"};
    case ARES_ENODATA:
      return {};
    case ARES_ENOTFOUND:
    case ARES_EBADNAME:  // as when a search domain makes it too long
      return {{}, false};
    case ARES_ETIMEOUT:
      return {{}, true, "no DNS server answered"};
    case ARES_ECONNREFUSED:  // c-ares 1.18 gives this for the other two as well
    case ARES_ESERVFAIL:
    case ARES_EREFUSED:
      return {{}, true, "the DNS servers are unreachable, or refused or failed the query"};
    default:
      return {{}, true, ares_strerror(status)};
  }
}

}  // namespace

class DnsChannel::Impl : public std::enable_shared_from_this<Impl> {
 public:
  Impl(boost::asio::io_context& io, const std::vector<Endpoint>& servers, bool is_for_services)
      : io_(io), timer_(io), status_(open(servers, is_for_services)) {}
  Impl(const Impl&) = delete;
  ~Impl() {
    if (channel_) ares_destroy(channel_);
  }

  // With only the file to look in, c-ares answers before it returns.
  std::vector<IpAddress> read_hosts_file(const std::string& host) {
    std::vector<IpAddress> addresses;
    // With this flag and no such variable, c-ares 1.34 reads no file at all.
    const int named_file = std::getenv("CARES_HOSTS") != nullptr ? ARES_AI_ENVHOSTS : 0;
    // Sorting would connect a socket to each address.
    const ares_addrinfo_hints hints{.ai_flags = ARES_AI_NOSORT | named_file, .ai_family = AF_UNSPEC};
    const auto on_answer = [](void* found, int /*status*/, int /*timeouts*/, ares_addrinfo* answer) {
      for (const ares_addrinfo_node* node = answer ? answer->nodes : nullptr; node; node = node->ai_next) {
        SocketAddress address;
        std::memcpy(address.get(), node->ai_addr, node->ai_addrlen);
        static_cast<std::vector<IpAddress>*>(found)->push_back(address.endpoint().ip);
      }
      ares_freeaddrinfo(answer);
    };
    if (status_ == ARES_SUCCESS) ares_getaddrinfo(channel_, host.c_str(), nullptr, &hints, on_answer, &addresses);
    return addresses;
  }

  void ask(const std::string& name, Query query, std::function<void(DnsReply)> done) {
    if (status_ != ARES_SUCCESS) return deliver(std::move(done), {{}, true, ares_strerror(status_)});
    const auto on_reply = [](void* data, int status, int /*timeouts*/, unsigned char* bytes, int size) {
      const std::unique_ptr<Asked> asked(static_cast<Asked*>(data));
      if (status == ARES_EDESTRUCTION) return;
      asked->channel.deliver(std::move(asked->done), dns_reply_of(status, Bytes(reinterpret_cast<char*>(bytes), size)));
    };
    const ns_type type = query == Query::a ? ns_t_a : query == Query::aaaa ? ns_t_aaaa : ns_t_srv;
    ares_query(channel_, name.c_str(), ns_c_in, type, on_reply, new Asked{*this, std::move(done)});
    wait();
  }

 private:
  using Waitable = boost::asio::posix::stream_descriptor;

  struct Asked {
    Impl& channel;
    std::function<void(DnsReply)> done;
  };

  // c-ares owns the descriptor.
  struct Socket {
    Socket(boost::asio::io_context& io, int fd) : descriptor(io) {
      boost::system::error_code ignored;  // the query then times out
      descriptor.assign(fd, ignored);
    }
    ~Socket() { descriptor.release(); }

    Waitable descriptor;
    bool wants_write = false;
  };

  int open(const std::vector<Endpoint>& servers, bool is_for_services) {
    char only_the_hosts_file[] = "f";
    ares_options options{};
    options.flags = ARES_FLAG_EDNS;
    options.ednspsz = kLargestUdpReply;
    options.timeout = kDnsTimeoutMs;
    options.tries = kDnsTries;
    options.lookups = only_the_hosts_file;
    options.sock_state_cb_data = this;
    options.sock_state_cb = [](void* data, ares_socket_t fd, int wants_read, int wants_write) {
      auto& self = *static_cast<Impl*>(data);
      if (wants_read || wants_write) {
        self.sockets_.try_emplace(fd, self.io_, fd).first->second.wants_write = wants_write;
      } else {
        self.sockets_.erase(fd);
      }
    };
    const int given = ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_LOOKUPS | ARES_OPT_SOCK_STATE_CB |
                      (is_for_services ? ARES_OPT_FLAGS | ARES_OPT_EDNSPSZ : 0);
    const int status = ares_init_options(&channel_, &options, given);
    if (status != ARES_SUCCESS || servers.empty()) return status;
    std::string list;
    for (const Endpoint& server : servers) list += (list.empty() ? "" : ",") + server.to_string();
    return ares_set_servers_ports_csv(channel_, list.c_str());
  }

  // Waits for whatever c-ares wants next. The first event starts all waits afresh.
  void wait() {
    const auto then_process = [this](int readable, int writable) {
      return [weak = weak_from_this(), readable, writable](const boost::system::error_code& error) {
        const std::shared_ptr<Impl> self = weak.lock();
        if (error || !self) return;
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

  void deliver(std::function<void(DnsReply)> done, DnsReply reply) {
    boost::asio::post(io_, [weak = weak_from_this(), done = std::move(done), reply = std::move(reply)]() mutable {
      if (!weak.expired()) done(std::move(reply));
    });
  }

  boost::asio::io_context& io_;
  boost::asio::steady_timer timer_;
  std::map<int, Socket> sockets_;
  ares_channel channel_ = nullptr;
  int status_;  // of opening it
};

DnsChannel::DnsChannel(boost::asio::io_context& io, const std::vector<Endpoint>& servers, bool is_for_services)
    : impl_(std::make_shared<Impl>(io, servers, is_for_services)) {}

DnsChannel::~DnsChannel() = default;

std::vector<IpAddress> DnsChannel::read_hosts_file(const std::string& host) { return impl_->read_hosts_file(host); }

void DnsChannel::ask(const std::string& name, Query query, std::function<void(DnsReply)> done) {
  impl_->ask(name, query, std::move(done));
}

}  // namespace culvert
