#include "echo_server.h"

#include <span>

#include "stream.h"

namespace load {
namespace {

// Sets the response bit of each message in a stream of DNS frames.
class DnsMarker {
 public:
  void mark(std::span<char> bytes) {
    for (char& byte : bytes) {
      if (place_ < 2) length_ = static_cast<uint16_t>(length_ << 8 | static_cast<uint8_t>(byte));
      if (place_ == 4) byte = static_cast<char>(byte | 0x80);
      if (++place_ == size_t{2} + length_) place_ = 0;
    }
  }

 private:
  size_t place_ = 0;  // in the present frame
  uint16_t length_ = 0;
};

class Echo final : public Stream {
 public:
  Echo(EventLoop& loop, const Options& options, SSL_CTX* context, int fd)
      : Stream(loop, options.reads), is_dns_(options.dns) {
    if (SSL* tls = open(fd, context)) SSL_set_accept_state(tls);
  }

 private:
  void on_events(uint32_t events) override {
    if (echo(events & EPOLLRDHUP)) return;
    close();
    delete this;
  }

  // Whether the connection goes on.
  bool echo(bool is_ending) {
    for (bool has_more = true;;) {
      std::string_view data = unsent_;
      if (data.empty()) {
        const ssize_t count = has_more ? read(kChunk) : 0;
        if (count <= 0) return count == 0;
        data = {buffer(), static_cast<size_t>(count)};
        if (is_dns_) marker_.mark({buffer(), data.size()});
        has_more = is_ending || may_have_more(data.size(), kChunk);
      }
      const ssize_t count = write(data);
      if (count < 0) return false;
      unsent_ = std::string(data.substr(count));
      if (is_level_triggered()) await(unsent_.empty() ? EPOLLIN : EPOLLOUT);
      if (is_level_triggered() || count == 0) return true;
    }
  }

  const bool is_dns_;
  DnsMarker marker_;
  std::string unsent_;  // what the socket did not take
};

}  // namespace

EchoServer::EchoServer(EventLoop& loop, const Options& options, SSL_CTX* context, const Address& address)
    : loop_(loop), options_(options), context_(context), fd_(address.listen()) {
  loop_.watch(EPOLL_CTL_ADD, fd_, options.reads == Reads::once ? EPOLLIN : EPOLLIN | EPOLLET, *this);
}

void EchoServer::on_events(uint32_t /*events*/) {
  for (int fd = 0; (fd = accept4(fd_, nullptr, nullptr, SOCK_NONBLOCK)) >= 0;) new Echo(loop_, options_, context_, fd);
}

}  // namespace load
