// One thread that plays both ends of a proxy on loopback: clients that replay a tape, and servers that echo. Every
// byte that comes back is compared with the tape, so a wrong proxy cannot win.
//
//   wide_load TAPE PROXY SERVER[,SERVER]... [NAME=VALUE]...
//
// Addresses are IPV4:PORT or unix:PATH. The tape is a series of exchanges: two native 32-bit sizes, the bytes to send
// and the bytes to expect.
//
//   connections=N  clients
//   depth=N        exchanges that each keeps in flight
//   pem=FILE       TLS on both ends
//   churn=1        reconnect for each exchange
//   dns=1          servers mark each DNS message as a response; all must be shorter than 256 bytes
//   laps=1         stop only after whole passes of the tape, so that each run has the same mix
//   sip=BYTES      read only so much each millisecond
//   rest=MICROS    sleep after each exchange
//
// Prints "ready". Then, for each number of seconds on standard input, it runs that long, waits for what is in flight
// and prints a line of JSON. The proxy is idle before and after, so all its work belongs to the exchanges counted.
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/epoll.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstring>
#include <fstream>
#include <iostream>
#include <list>
#include <map>
#include <span>
#include <sstream>
#include <string>
#include <vector>

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Options = std::map<std::string, std::string>;
constexpr size_t kChunk = size_t{256} * 1024;

[[noreturn]] void fail(const char* what) {
  std::cerr << "wide_load: " << what << " (errno: " << std::strerror(errno) << ")\n";
  ERR_print_errors_fp(stderr);
  std::exit(1);
}

// One direction of the tape, repeated without end.
struct Track {
  std::string bytes;
  std::vector<size_t> ends;

  void append(std::istream& file, size_t size) {
    bytes.resize(bytes.size() + size);
    file.read(&bytes[bytes.size() - size], static_cast<std::streamsize>(size));
    ends.push_back(bytes.size());
  }
  size_t start_of(size_t exchange) const {
    const size_t index = exchange % ends.size();
    return exchange / ends.size() * bytes.size() + (index ? ends[index - 1] : 0);
  }
  size_t exchanges_before(size_t place) const {
    return place / bytes.size() * ends.size() + (std::ranges::upper_bound(ends, place % bytes.size()) - ends.begin());
  }
  std::string_view at(size_t place, size_t most) const {
    return std::string_view(bytes).substr(place % bytes.size(), most);
  }
};

struct Address {
  union {
    sockaddr any;
    sockaddr_in ip;
    sockaddr_un local{};
  };
  socklen_t size = sizeof local;

  explicit Address(const std::string& text) {
    const size_t colon = text.find(':');
    if (text.starts_with("unix:")) {
      local.sun_family = AF_UNIX;
      text.copy(local.sun_path, sizeof local.sun_path - 1, colon + 1);
    } else {
      ip = {AF_INET, htons(std::stoi(text.substr(colon + 1))), {inet_addr(text.substr(0, colon).c_str())}, {}};
      size = sizeof ip;
    }
  }

  int open_socket() const {
    const int fd = socket(any.sa_family, SOCK_STREAM | SOCK_NONBLOCK, 0), on = 1;
    if (fd < 0) fail("cannot open a socket");
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    return fd;
  }
};

// A socket, with or without TLS. Reads and writes give 0 when they would block, and -1 at the end.
struct End {
  enum Role : uint8_t { listener, server, client } role;
  int fd = -1;
  SSL* ssl = nullptr;
  size_t asked = 0, answered = 0;  // client: exchanges of the tape
  size_t last = 0;                 // client: the exchange at which it stops asking
  size_t sent = 0, received = 0;   // client: places in its tracks
  Clock::time_point asked_at{};
  std::string unsent{};          // server: echo that the socket did not take
  size_t place = 0, length = 0;  // server: in the present DNS frame, and of its message

  void mark_responses(std::span<char> bytes) {
    for (char& byte : bytes) {
      if (place == 1) length = static_cast<uint8_t>(byte);
      if (place == 4) byte = static_cast<char>(byte | 0x80);
      if (++place == 2 + length) place = 0;
    }
  }

  ssize_t read(char* into, size_t size) const {
    return outcome(ssl ? SSL_read(ssl, into, static_cast<int>(size)) : recv(fd, into, size, 0));
  }
  ssize_t write(std::string_view data) const {
    return outcome(ssl ? SSL_write(ssl, data.data(), static_cast<int>(data.size()))
                       : send(fd, data.data(), data.size(), 0));
  }
  ssize_t outcome(ssize_t result) const {
    if (result > 0) return result;
    if (!ssl) return result < 0 && errno == EAGAIN ? 0 : -1;
    const int error = SSL_get_error(ssl, static_cast<int>(result));
    return error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE ? 0 : -1;
  }
  void hang_up() const {
    SSL_free(ssl);
    ERR_clear_error();
    close(fd);
  }
};

class Load {
 public:
  Load(const char* tape, const char* proxy, const char* servers, Options options)
      : options_(std::move(options)), proxy_(proxy) {
    std::ifstream file(tape, std::ios::binary);
    for (std::array<uint32_t, 2> sizes{}; file.read(reinterpret_cast<char*>(sizes.data()), sizeof sizes);) {
      requests_.append(file, sizes[0]);
      replies_.append(file, sizes[1]);
    }
    std::istringstream list(servers);
    for (std::string text; std::getline(list, text, ',');) {
      const Address address(text);
      End& end = listeners_.emplace_back(End{.role = End::listener, .fd = address.open_socket()});
      if (bind(end.fd, &address.any, address.size) || listen(end.fd, 4096)) fail("cannot listen");
      watch(end, nullptr);
    }
  }

  // Resets leave nothing in TIME_WAIT to slow the next job.
  ~Load() {
    const linger at_once{.l_onoff = 1, .l_linger = 0};
    for (const End& client : clients_) setsockopt(client.fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  }

  void run_for(std::chrono::duration<double> time) {
    connect_clients();
    exchanges_ = 0;
    trips_.clear();
    const auto start = Clock::now();
    std::vector<size_t> firsts;
    for (End& client : clients_) {
      firsts.push_back(client.asked);
      client.last = SIZE_MAX;
      ask(client);
    }
    while (Clock::now() < start + time) turn();
    const size_t lap = number("laps", 0) ? requests_.ends.size() : 1;
    for (auto first = firsts.begin(); End & client : clients_) {
      client.last = client.asked + (lap - (client.asked - *first++) % lap) % lap;
    }
    settle();
    std::cout << R"({"exchanges": )" << exchanges_ << R"(, "seconds": )" << (Clock::now() - start) / 1.0s;
    std::ranges::sort(trips_);
    if (const size_t count = trips_.size()) {
      std::cout << R"(, "p50_us": )" << trips_[count / 2] / 1.0us << R"(, "p99_us": )"
                << trips_[count * 99 / 100] / 1.0us;
    }
    std::cout << "}" << std::endl;
  }

 private:
  size_t number(const char* name, size_t usual) const {
    return options_.contains(name) ? std::stoul(options_.at(name)) : usual;
  }

  // One cipher, so that every proxy does the same cryptography.
  SSL_CTX* make_context() const {
    if (!options_.contains("pem")) return nullptr;
    SSL_CTX* context = SSL_CTX_new(TLS_method());
    SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
    SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256");
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_read_ahead(context, 1);
    const char* pem = options_.at("pem").c_str();
    if (SSL_CTX_use_certificate_chain_file(context, pem) != 1 ||
        SSL_CTX_use_PrivateKey_file(context, pem, SSL_FILETYPE_PEM) != 1) {
      fail("cannot load the certificate");
    }
    return context;
  }

  void watch(End& end, SSL_CTX* context) const {
    if (context) {
      end.ssl = SSL_new(context);
      SSL_set_fd(end.ssl, end.fd);
      end.role == End::client ? SSL_set_connect_state(end.ssl) : SSL_set_accept_state(end.ssl);
    }
    epoll_event event{.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, .data = {.ptr = &end}};
    epoll_ctl(poll_, EPOLL_CTL_ADD, end.fd, &event);
  }

  void dial(End& client) const {
    client.fd = proxy_.open_socket();
    const int window = static_cast<int>(2 * sip_);
    if (sip_) setsockopt(client.fd, SOL_SOCKET, SO_RCVBUF, &window, sizeof window);
    if (connect(client.fd, &proxy_.any, proxy_.size) && errno != EINPROGRESS) fail("cannot connect");
    watch(client, context_);
  }

  // A few at a time, so that no backlog overflows. Each starts elsewhere on the tape, so that mix-ups show.
  void connect_clients() {
    while (clients_.size() < connections_) {
      const size_t first = clients_.size() * 127;
      dial(clients_.emplace_back(End{.role = End::client,
                                     .asked = first + 1,
                                     .answered = first,
                                     .last = first + 1,
                                     .sent = requests_.start_of(first),
                                     .received = replies_.start_of(first)}));
      if (++in_flight_ == 100) settle();
    }
    settle();
  }

  void settle() {
    for (const auto deadline = Clock::now() + 20s; in_flight_ > 0; turn()) {
      if (Clock::now() > deadline) fail("replies are missing");
    }
  }

  void turn() {
    const int count = epoll_wait(poll_, events_.data(), static_cast<int>(events_.size()), 1);
    for (int i = 0; i < count; ++i) {
      End& end = *static_cast<End*>(events_[i].data.ptr);
      const uint32_t events = events_[i].events;
      if (end.role == End::listener) {
        accept_all(end);
      } else if (end.role == End::client) {
        if (!sip_ && (end.ssl || events != EPOLLOUT)) receive(end, kChunk);
        ask(end);
      } else if (!echo(end, events & EPOLLRDHUP)) {
        end.hang_up();
        delete &end;
      }
    }
    if (!sip_ || Clock::now() < next_sip_) return;
    next_sip_ = Clock::now() + 1ms;
    for (End& client : clients_) {
      receive(client, sip_);
      ask(client);
    }
  }

  void ask(End& client) {
    if (const size_t more = std::min(client.answered + depth_, client.last) - client.asked) {
      if (rest_) usleep(rest_);
      client.asked += more;
      client.asked_at = Clock::now();
      in_flight_ += more;
    }
    while (const size_t left = requests_.start_of(client.asked) - client.sent) {
      const ssize_t count = client.write(requests_.at(client.sent, std::min(left, kChunk)));
      if (count < 0) fail("a client's write failed");
      if (count == 0) return;
      client.sent += count;
    }
  }

  void receive(End& client, size_t most) {
    for (bool has_more = true; has_more;) {
      const std::string_view expected = replies_.at(client.received, most);
      const ssize_t count = client.read(buffer_.data(), expected.size());
      if (count < 0) fail("the proxy closed a client");
      client.received += count;
      if (!expected.starts_with({buffer_.data(), static_cast<size_t>(count)}) ||
          client.received > replies_.start_of(client.asked)) {
        fail("wrong bytes came back");
      }
      has_more = !sip_ && (client.ssl ? count > 0 : static_cast<size_t>(count) == expected.size());
    }
    const size_t done = replies_.exchanges_before(client.received) - client.answered;
    if (done == 0) return;
    client.answered += done;
    exchanges_ += done;
    in_flight_ -= done;
    if (rest_) trips_.push_back(Clock::now() - client.asked_at);
    if (!churns_) return;
    client.hang_up();
    dial(client);
  }

  void accept_all(const End& listener) const {
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the epoll set holds each one until it ends
    for (int fd = 0; (fd = accept4(listener.fd, nullptr, nullptr, SOCK_NONBLOCK)) >= 0;) {
      watch(*new End{.role = End::server, .fd = fd}, context_);
    }
  }

  // Whether the connection goes on.
  bool echo(End& server, bool is_ending) {
    for (bool has_more = true;;) {
      std::string_view data = server.unsent;
      if (data.empty()) {
        const ssize_t count = has_more ? server.read(buffer_.data(), kChunk) : 0;
        if (count <= 0) return count == 0;
        data = {buffer_.data(), static_cast<size_t>(count)};
        if (is_dns_) server.mark_responses({buffer_.data(), data.size()});
        has_more = server.ssl || is_ending || data.size() == kChunk;
      }
      const ssize_t count = server.write(data);
      if (count < 0) return false;
      server.unsent = std::string(data.substr(count));
      if (count == 0) return true;
    }
  }

  const Options options_;
  const Address proxy_;
  const size_t connections_ = number("connections", 1), depth_ = number("depth", 1);
  const size_t sip_ = number("sip", 0), rest_ = number("rest", 0);
  const bool churns_ = number("churn", 0) != 0, is_dns_ = number("dns", 0) != 0;
  SSL_CTX* const context_ = make_context();
  const int poll_ = epoll_create1(0);
  Track requests_, replies_;
  std::list<End> listeners_, clients_;
  std::array<epoll_event, 256> events_{};
  std::string buffer_ = std::string(kChunk, '\0');
  std::vector<Clock::duration> trips_;
  Clock::time_point next_sip_;
  size_t exchanges_ = 0, in_flight_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) fail("usage: wide_load TAPE PROXY SERVER[,SERVER]... [NAME=VALUE]...");
  std::signal(SIGPIPE, SIG_IGN);
  Options options;
  for (const std::string& word : std::vector<std::string>(argv + 4, argv + argc)) {
    options[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  }
  Load load(argv[1], argv[2], argv[3], std::move(options));
  std::cout << "ready" << std::endl;
  for (double seconds = 0; std::cin >> seconds;) load.run_for(std::chrono::duration<double>(seconds));
}
