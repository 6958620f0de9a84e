#include "tests/support/socket.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <mutex>
#include <ostream>
#include <system_error>

#include "tests/support/data.h"

namespace culvert::test {
namespace {

struct SocketAddress {
  explicit SocketAddress(const std::string& text) {
    if (text.starts_with("unix:")) {
      auto& local = reinterpret_cast<sockaddr_un&>(storage);
      local.sun_family = AF_UNIX;
      text.copy(local.sun_path, sizeof local.sun_path - 1, 5);
      size = sizeof local;
      return;
    }
    std::string host = text.substr(0, text.rfind(':'));
    if (host.starts_with('[')) host = host.substr(1, host.size() - 2);
    const addrinfo hints{.ai_flags = AI_NUMERICHOST};
    addrinfo* found = nullptr;
    if (::getaddrinfo(host.c_str(), port_of(text).c_str(), &hints, &found) != 0) throw std::invalid_argument(text);
    size = found->ai_addrlen;
    std::memcpy(&storage, found->ai_addr, size);
    ::freeaddrinfo(found);
  }

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
  Descriptor open() const { return Descriptor(::socket(storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0)); }

  sockaddr_storage storage{};
  socklen_t size = 0;
};

template <typename Value>
void set_option(int fd, int level, int name, Value value) {
  ::setsockopt(fd, level, name, &value, sizeof value);
}

bool ready(int fd, short events, Duration time) {
  pollfd watched{.fd = fd, .events = events};
  const Duration bounded = std::clamp<Duration>(time, 0s, 1h);
  return ::poll(&watched, 1, static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(bounded).count())) != 0;
}

using Ssl = std::unique_ptr<SSL, decltype(&SSL_free)>;

Ssl make_ssl(const TlsOptions& options) {
  SSL_CTX* context = SSL_CTX_new(TLS_method());
  bool loaded = options.ca.empty() || SSL_CTX_load_verify_file(context, options.ca.c_str()) == 1;
  if (!options.cert.empty()) {
    loaded = loaded && SSL_CTX_use_certificate_chain_file(context, options.cert.c_str()) == 1 &&
             SSL_CTX_use_PrivateKey_file(context, options.key.c_str(), SSL_FILETYPE_PEM) == 1;
  }
  Ssl ssl(SSL_new(context), SSL_free);
  SSL_CTX_free(context);
  if (!loaded) throw std::runtime_error("cannot load " + options.cert + " " + options.key + " " + options.ca);

  if (!options.ca.empty()) SSL_set_verify(ssl.get(), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  if (!options.server_name.empty()) SSL_set_tlsext_host_name(ssl.get(), options.server_name.c_str());
  std::string protocols;
  for (const std::string& protocol : options.alpn) protocols += prefixed(protocol, 1);
  SSL_set_alpn_protos(ssl.get(), reinterpret_cast<const unsigned char*>(protocols.data()), protocols.size());
  SSL_set_mode(ssl.get(), SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  return ssl;
}

}  // namespace

std::ostream& operator<<(std::ostream& out, End end) {
  return out << std::array{"open", "fin", "close_notify", "reset", "tls_error"}.at(static_cast<size_t>(end));
}

struct Socket::State {
  // What came of one call that does not block.
  struct Step {
    size_t bytes = 0;
    short wait_for = 0;
    End end = End::open;
  };

  Step plain_step(ssize_t result, short wait_for) {
    if (result > 0) return {.bytes = static_cast<size_t>(result)};
    if (result < 0 && errno == EAGAIN) return {.wait_for = wait_for};
    // The kernel reports a reset once, to whichever call comes first.
    was_reset = was_reset || (result < 0 && errno == ECONNRESET);
    return {.end = was_reset ? End::reset : End::fin};
  }

  Step tls_step(int result) {
    if (result > 0) return {.bytes = static_cast<size_t>(result)};
    const int error = SSL_get_error(ssl.get(), result);
    if (error == SSL_ERROR_WANT_READ) return {.wait_for = POLLIN};
    if (error == SSL_ERROR_WANT_WRITE) return {.wait_for = POLLOUT};
    if (error == SSL_ERROR_ZERO_RETURN) return {.end = End::close_notify};
    if (error == SSL_ERROR_SYSCALL) return plain_step(-1, 0);
    return {.end = End::tls_error};
  }

  // OpenSSL takes a bare FIN for a fatal error, after which it would not write either.
  static long hide_fin(BIO* bio, int operation, const char*, size_t, int, long, int result, size_t*) {
    if (operation == (BIO_CB_READ | BIO_CB_RETURN) && result <= 0 && BIO_test_flags(bio, BIO_FLAGS_IN_EOF)) {
      BIO_set_retry_read(bio);
      return -1;
    }
    return result;
  }

  template <typename Call>
  Step repeat(Duration time, const Call& call) {
    const TimePoint deadline = after(Clock::now(), time);
    for (;;) {
      std::unique_lock lock(mutex);
      ERR_clear_error();
      Step step = call();
      if (step.wait_for == POLLIN && ssl && BIO_eof(SSL_get_rbio(ssl.get()))) step = plain_step(0, 0);
      lock.unlock();
      if (step.wait_for == 0 || !ready(descriptor.get(), step.wait_for, deadline - Clock::now())) return step;
    }
  }

  bool receive(Duration time) {
    if (end != End::open) return false;
    char bytes[16 * kKiB];
    const Step step = repeat(time, [&] {
      return ssl ? tls_step(SSL_read(ssl.get(), bytes, sizeof bytes))
                 : plain_step(::recv(descriptor.get(), bytes, sizeof bytes, 0), POLLIN);
    });
    unread.append(bytes, step.bytes);
    end = step.end;
    return step.bytes > 0;
  }

  size_t transmit(std::string_view bytes, Duration time) {
    size_t sent = 0;
    while (sent < bytes.size()) {
      const std::string_view rest = bytes.substr(sent);
      const Step step = repeat(time, [&] {
        return ssl ? tls_step(SSL_write(ssl.get(), rest.data(), static_cast<int>(rest.size())))
                   : plain_step(::send(descriptor.get(), rest.data(), rest.size(), MSG_NOSIGNAL), POLLOUT);
      });
      if (step.bytes == 0) break;
      sent += step.bytes;
    }
    return sent;
  }

  std::string take(size_t size) {
    std::string bytes = unread.substr(0, size);
    unread.erase(0, size);
    return bytes;
  }

  bool handshake(const TlsOptions& options, int (*role)(SSL*)) {
    ssl = make_ssl(options);
    SSL_set_num_tickets(ssl.get(), 0);  // one left unread would turn a close into a reset
    SSL_set_fd(ssl.get(), descriptor.get());
    BIO_set_callback_ex(SSL_get_rbio(ssl.get()), hide_fin);
    const Step step = repeat(patience, [&] { return tls_step(role(ssl.get())); });
    end = step.end;
    return step.bytes > 0;
  }

  Descriptor descriptor;
  Duration patience{};
  std::mutex mutex;  // held for each call on the descriptor or the session
  Ssl ssl{nullptr, SSL_free};
  bool was_reset = false;
  std::string unread;
  std::atomic<End> end = End::open;
};

Socket::Socket(Descriptor descriptor, Duration patience) : state_(std::make_unique<State>()) {
  ::fcntl(descriptor.get(), F_SETFL, O_NONBLOCK);
  set_option(descriptor.get(), IPPROTO_TCP, TCP_NODELAY, 1);
  state_->descriptor = std::move(descriptor);
  state_->patience = patience;
}
Socket::Socket(Socket&&) noexcept = default;
Socket& Socket::operator=(Socket&&) noexcept = default;
Socket::~Socket() = default;

bool Socket::connect_tls(const TlsOptions& options) { return state_->handshake(options, SSL_connect); }
bool Socket::accept_tls(const TlsOptions& options) { return state_->handshake(options, SSL_accept); }

std::string Socket::alpn() const {
  const unsigned char* name = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(state_->ssl.get(), &name, &size);
  return {name, name + size};
}

std::string Socket::server_name() const {
  const char* name = SSL_get_servername(state_->ssl.get(), TLSEXT_NAMETYPE_host_name);
  return name ? name : "";
}

std::string Socket::peer_subject() const {
  char subject[256] = "";
  const X509* certificate = SSL_get0_peer_certificate(state_->ssl.get());
  if (certificate) X509_NAME_oneline(X509_get_subject_name(certificate), subject, sizeof subject);
  return subject;
}

bool Socket::send(std::string_view bytes) { return state_->transmit(bytes, state_->patience) == bytes.size(); }

bool Socket::trickle(std::string_view bytes) {
  return std::ranges::all_of(bytes, [&](const char& byte) {
    // On a busy machine each pause takes milliseconds, so the middle of a long run gets none.
    if (&byte - bytes.data() < 100 || &bytes.back() - &byte < 100) let_pass(100us);
    return send({&byte, 1});
  });
}

size_t Socket::fill(std::string_view bytes) {
  for (size_t total = 0; total < 512 * kMiB;) {
    const size_t sent = state_->transmit(bytes, kMoment);
    total += sent;
    if (sent < bytes.size()) return total;
  }
  throw std::runtime_error("the peer never stopped reading");
}

std::string Socket::read(size_t size) {
  while (state_->unread.size() < size && state_->receive(state_->patience)) continue;
  return state_->take(size);
}

std::string Socket::read_some() {
  if (state_->unread.empty()) state_->receive(state_->patience);
  return std::exchange(state_->unread, {});
}

std::string Socket::read_until(std::string_view last) {
  for (;;) {
    const size_t at = state_->unread.find(last);
    if (at != std::string::npos) return state_->take(at + last.size());
    if (!state_->receive(state_->patience)) return std::exchange(state_->unread, {});
  }
}

std::string Socket::read_all() { return read(std::string::npos); }

std::string Socket::ask(std::string_view line) {
  send(line);
  return read_line();
}

End Socket::end() const { return state_->end; }

End Socket::wait_end() {
  while (!read_some().empty()) continue;
  return end();
}

bool Socket::quiet(Duration time) { return state_->unread.empty() && !state_->receive(time) && end() == End::open; }

void Socket::finish() {
  if (!state_->ssl) return send_fin();
  state_->repeat(state_->patience, [&] {
    const int result = SSL_shutdown(state_->ssl.get());
    return result >= 0 ? State::Step{} : state_->tls_step(result);
  });
}

void Socket::send_fin() { ::shutdown(fd(), SHUT_WR); }

void Socket::close() {
  const std::lock_guard lock(state_->mutex);
  state_->descriptor = {};
}

void Socket::reset() {
  int queued = 0;
  std::ignore = eventually([&] { return ::ioctl(fd(), SIOCOUTQNSD, &queued) != 0 || queued == 0; }, 1s);
  set_option(fd(), SOL_SOCKET, SO_LINGER, linger{.l_onoff = 1, .l_linger = 0});
  close();
}

// No packet arrives with such a TTL. A socket filter would do too, but recent kernels keep that for root.
void Socket::vanish() { set_option(fd(), IPPROTO_IP, IP_MINTTL, 255); }

void Socket::interrupt() {
  const std::lock_guard lock(state_->mutex);
  ::shutdown(fd(), SHUT_RDWR);
}

int Socket::fd() const { return state_->descriptor.get(); }

std::string Socket::local_address() const {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  char host[NI_MAXHOST] = "";
  char port[NI_MAXSERV] = "";
  ::getsockname(fd(), address, &size);
  ::getnameinfo(address, size, host, sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
  return (storage.ss_family == AF_INET6 ? "[" + std::string(host) + "]" : host) + ":" + port;
}

std::optional<Socket> try_connect(const std::string& address, const std::string& from) {
  const SocketAddress remote(address);
  Descriptor descriptor = remote.open();
  if (!from.empty()) {
    const SocketAddress local(from + ":0");
    if (::bind(descriptor.get(), local.get(), local.size) != 0) throw std::runtime_error("cannot bind " + from);
  }
  set_option(descriptor.get(), SOL_SOCKET, SO_SNDTIMEO, timeval{.tv_sec = kPatience / 1s});
  const int error = ::connect(descriptor.get(), remote.get(), remote.size) == 0 ? 0 : errno;
  // A server can accept and reset before connect() returns. To the test that is a connection like any other.
  if (error != 0 && error != ECONNRESET) return std::nullopt;
  Socket socket(std::move(descriptor));
  socket.state_->was_reset = error == ECONNRESET;
  return socket;
}

Socket connect_to(const std::string& address, const std::string& from) {
  std::optional<Socket> socket = try_connect(address, from);
  if (!socket) throw std::runtime_error("cannot connect to " + address);
  return std::move(*socket);
}

std::string client_hello(const TlsOptions& options) {
  const Ssl ssl = make_ssl(options);
  SSL_set_bio(ssl.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  SSL_connect(ssl.get());
  char* bytes = nullptr;
  const long size = BIO_get_mem_data(SSL_get_wbio(ssl.get()), &bytes);
  return {bytes, static_cast<size_t>(size)};
}

Acceptor::Acceptor(std::string address, int backlog) : address_(std::move(address)) {
  const SocketAddress local(address_);
  descriptor_ = local.open();
  set_option(descriptor_.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  if (::bind(descriptor_.get(), local.get(), local.size) != 0 || ::listen(descriptor_.get(), backlog) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot listen on " + address_);
  }
}

Socket Acceptor::accept() {
  std::optional<Socket> socket = try_accept(kPatience);
  if (!socket) throw std::runtime_error("nobody connected to " + address_);
  return std::move(*socket);
}

std::optional<Socket> Acceptor::try_accept(Duration time, Duration socket_patience) {
  if (!ready(descriptor_.get(), POLLIN, time)) return std::nullopt;
  Descriptor accepted(::accept4(descriptor_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!accepted) return std::nullopt;
  return Socket(std::move(accepted), socket_patience);
}

void Acceptor::stop() { ::shutdown(descriptor_.get(), SHUT_RDWR); }

}  // namespace culvert::test
