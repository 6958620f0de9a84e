// One thread that plays both ends of a proxy on loopback, with TLS on either or both: the clients, and an echo
// upstream. Every echoed byte is compared, and so is whether a client's session was resumed, so a wrong proxy cannot
// win.
//
//   tls_load PROXY_PORT UPSTREAM_PORT CONNECTIONS MESSAGE_BYTES DEPTH SECONDS PEM_FILE [WORD]...
//
// Words: client_tls, upstream_tls, churn (reconnect after each answer), resume, tls1.2.
// Prints "start" after the warm-up, then one JSON line.
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <list>
#include <random>
#include <set>
#include <string>

namespace {

using Clock = std::chrono::steady_clock;
constexpr size_t kChunk = size_t{256} * 1024;

[[noreturn]] void fail(const char* what) {
  std::fprintf(stderr, "tls_load: %s (errno: %s)\n", what, std::strerror(errno));
  ERR_print_errors_fp(stderr);
  std::exit(1);
}

struct Options {
  int proxy_port, upstream_port;
  size_t connections, size, depth;
  double seconds;
  const char* pem;
  std::set<std::string> words;
};

// A socket, with or without TLS. Reads and writes give 0 when they would block, and -1 at the end.
struct Peer {
  enum Role : uint8_t { listener, upstream, client } role;
  int fd = -1;
  SSL* ssl = nullptr;
  SSL_SESSION* session = nullptr;  // client: to resume
  size_t sent = 0, received = 0;   // client: places in the endless stream
  std::string unsent{};            // upstream: echo that the socket did not take

  ssize_t read(char* into, size_t size) const {
    return outcome(ssl ? SSL_read(ssl, into, static_cast<int>(size)) : ::read(fd, into, size));
  }
  ssize_t write(const char* data, size_t size) const {
    return outcome(ssl ? SSL_write(ssl, data, static_cast<int>(size)) : ::write(fd, data, size));
  }
  ssize_t outcome(ssize_t result) const {
    if (result > 0) return result;
    if (!ssl) return result < 0 && errno == EAGAIN ? 0 : -1;
    const int error = SSL_get_error(ssl, static_cast<int>(result));
    return error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE ? 0 : -1;
  }
  void hang_up() const {
    if (ssl) SSL_shutdown(ssl);
    SSL_free(ssl);
    ERR_clear_error();
    ::close(fd);
  }
};

class Load {
 public:
  explicit Load(Options options) : options_(std::move(options)) {
    std::mt19937 random(1);
    stream_.resize(kChunk);
    std::ranges::generate(stream_, [&] { return static_cast<char>(random()); });
    stream_ += stream_;  // any window of kChunk bytes is contiguous

    const sockaddr_in address = loopback(options_.upstream_port);
    listener_.fd = open_socket();
    if (bind(listener_.fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) || listen(listener_.fd, 4096)) {
      fail("cannot listen");
    }
    watch(listener_, nullptr);
    for (size_t i = 0; i < options_.connections; ++i) {
      // Clients differ, so mix-ups show.
      dial(clients_.emplace_back(Peer{.role = Peer::client, .sent = i * options_.size, .received = i * options_.size}));
    }
  }

  size_t run_for(double seconds) {
    messages_ = 0;
    const auto end = Clock::now() + std::chrono::duration<double>(seconds);
    std::array<epoll_event, 256> events{};
    while (Clock::now() < end) {
      const int count = epoll_wait(poll_, events.data(), events.size(), 20);
      for (int i = 0; i < count; ++i) {
        auto& peer = *static_cast<Peer*>(events[i].data.ptr);
        if (peer.role == Peer::listener) accept_all();
        if (peer.role == Peer::client) converse(peer);
        if (peer.role == Peer::upstream && !echo(peer)) {
          peer.hang_up();
          delete &peer;
        }
      }
    }
    return messages_;
  }

 private:
  static sockaddr_in loopback(int port) {
    return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}, .sin_zero = {}};
  }

  static int open_socket() {
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), on = 1;
    if (fd < 0) fail("cannot open a socket");
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    return fd;
  }

  // One version, cipher and group, so that every proxy does the same cryptography.
  SSL_CTX* make_context(const char* word, const SSL_METHOD* method) const {
    if (!options_.words.contains(word)) return nullptr;
    SSL_CTX* context = SSL_CTX_new(method);
    const int version = options_.words.contains("tls1.2") ? TLS1_2_VERSION : TLS1_3_VERSION;
    SSL_CTX_set_min_proto_version(context, version);
    SSL_CTX_set_max_proto_version(context, version);
    SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256");
    SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM+AES128");
    // TLS 1.2 needs the certificate's curve. An upstream takes the group that the proxy offers, to avoid a retry.
    if (method == TLS_client_method())
      SSL_CTX_set1_groups_list(context, version == TLS1_2_VERSION ? "P-256" : "X25519");
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_read_ahead(context, 1);
    if (SSL_CTX_use_certificate_chain_file(context, options_.pem) != 1 ||
        SSL_CTX_use_PrivateKey_file(context, options_.pem, SSL_FILETYPE_PEM) != 1) {
      fail("cannot load the certificate");
    }
    return context;
  }

  void watch(Peer& peer, SSL_CTX* context) const {
    peer.ssl = context ? SSL_new(context) : nullptr;
    if (peer.ssl) SSL_set_fd(peer.ssl, peer.fd);
    epoll_event event{.events = EPOLLIN | EPOLLOUT | EPOLLET, .data = {.ptr = &peer}};
    epoll_ctl(poll_, EPOLL_CTL_ADD, peer.fd, &event);
  }

  void dial(Peer& peer) const {
    const sockaddr_in proxy = loopback(options_.proxy_port);
    peer.fd = open_socket();
    if (connect(peer.fd, reinterpret_cast<const sockaddr*>(&proxy), sizeof proxy) && errno != EINPROGRESS) {
      fail("cannot connect");
    }
    watch(peer, client_context_);
    if (!peer.ssl) return;
    SSL_set_connect_state(peer.ssl);
    SSL_set_tlsext_host_name(peer.ssl, "bench.test");
    SSL_set_session(peer.ssl, peer.session);
  }

  void redial(Peer& peer) const {
    if (resumes_) {
      if (peer.session && !SSL_session_reused(peer.ssl)) fail("a session was not resumed");
      SSL_SESSION_free(peer.session);
      peer.session = SSL_get1_session(peer.ssl);
    }
    peer.hang_up();
    dial(peer);
  }

  void converse(Peer& peer) {
    const size_t size = options_.size;
    while (const ssize_t count = peer.read(buffer_.data(), kChunk)) {
      if (count < 0) fail("the proxy closed a client");
      if (std::memcmp(buffer_.data(), &stream_[peer.received % kChunk], count) != 0) fail("wrong bytes came back");
      messages_ += (peer.received + count) / size - peer.received / size;
      peer.received += count;
      if (churns_ && peer.received % size == 0) return redial(peer);
    }
    while (const size_t room = std::min(kChunk, (peer.received / size + options_.depth) * size - peer.sent)) {
      const ssize_t count = peer.write(&stream_[peer.sent % kChunk], room);
      if (count < 0) fail("a client's write failed");
      if (count == 0) return;
      peer.sent += count;
    }
  }

  void accept_all() {
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the epoll set holds each one until it ends
    for (int fd = 0; (fd = accept4(listener_.fd, nullptr, nullptr, SOCK_NONBLOCK)) >= 0;) {
      auto* peer = new Peer{.role = Peer::upstream, .fd = fd};
      watch(*peer, upstream_context_);
      if (peer->ssl) SSL_set_accept_state(peer->ssl);
    }
  }

  // Whether the connection goes on.
  bool echo(Peer& peer) {
    for (;;) {
      const bool is_reading = peer.unsent.empty();
      const ssize_t count =
          is_reading ? peer.read(buffer_.data(), kChunk) : peer.write(peer.unsent.data(), peer.unsent.size());
      if (count <= 0) return count == 0;
      is_reading ? peer.unsent.assign(buffer_.data(), count) : peer.unsent.erase(0, count);
    }
  }

  const Options options_;
  const bool churns_ = options_.words.contains("churn"), resumes_ = options_.words.contains("resume");
  SSL_CTX* const client_context_ = make_context("client_tls", TLS_client_method());
  SSL_CTX* const upstream_context_ = make_context("upstream_tls", TLS_server_method());
  const int poll_ = epoll_create1(0);
  Peer listener_{.role = Peer::listener};
  std::list<Peer> clients_;
  std::string stream_, buffer_ = std::string(kChunk, '\0');
  size_t messages_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc < 8)
    fail("usage: tls_load PROXY_PORT UPSTREAM_PORT CONNECTIONS MESSAGE_BYTES DEPTH SECONDS PEM_FILE [WORD]...");
  std::signal(SIGPIPE, SIG_IGN);
  const Options options{std::stoi(argv[1]),
                        std::stoi(argv[2]),
                        std::stoul(argv[3]),
                        std::stoul(argv[4]),
                        std::stoul(argv[5]),
                        std::stod(argv[6]),
                        argv[7],
                        {argv + 8, argv + argc}};
  Load load(options);
  // Long enough for the first handshakes to be over.
  load.run_for(0.25 + 0.002 * static_cast<double>(options.connections));
  std::puts("start");
  std::fflush(stdout);
  const size_t messages = load.run_for(options.seconds);
  if (messages == 0) fail("no message came back");
  std::printf("{\"messages\": %zu, \"per_second\": %.0f}\n", messages, static_cast<double>(messages) / options.seconds);
  std::fflush(stdout);
  std::getchar();  // the proxy's clocks are read before it sees the connections end
}
