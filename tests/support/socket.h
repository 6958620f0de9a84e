#pragma once

#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/net/descriptor.h"
#include "tests/support/ports.h"
#include "tests/support/wait.h"

// Blocking sockets whose every wait has a deadline. Addresses are IP:PORT, [IP]:PORT or unix:PATH.
namespace culvert::test {

enum class End : uint8_t {
  open,  // nothing yet
  fin,   // over TLS: with no close_notify
  close_notify,
  reset,
  tls_error,
};
std::ostream& operator<<(std::ostream& out, End end);

struct TlsOptions {
  std::string cert{};  // paths
  std::string key{};
  std::string ca{};           // when given, the peer must show a certificate that it signed
  std::string server_name{};  // for a client to send
  std::vector<std::string> alpn{};
};

class Socket;

// `from` is a local IP, such as 127.0.0.9.
Socket connect_to(const std::string& address, const std::string& from = "");  // throws if refused
std::optional<Socket> try_connect(const std::string& address, const std::string& from = "");

// One thread may read while another writes.
class Socket {
 public:
  explicit Socket(Descriptor descriptor, Duration patience = kPatience);
  Socket(Socket&&) noexcept;
  Socket& operator=(Socket&&) noexcept;
  ~Socket();

  // False if the handshake fails.
  [[nodiscard]] bool connect_tls(const TlsOptions& options = {});
  [[nodiscard]] bool accept_tls(const TlsOptions& options);
  std::string alpn() const;
  std::string server_name() const;
  std::string peer_subject() const;

  bool send(std::string_view bytes);     // false if not all of it went
  bool trickle(std::string_view bytes);  // a segment for each byte
  // Sends `bytes` over and over until nothing more is taken for a moment, and returns how much went.
  size_t fill(std::string_view bytes);

  // These return less if the stream ends or the deadline passes; end() then says which.
  std::string read(size_t size);
  std::string read_some();
  std::string read_until(std::string_view last);  // which is included
  std::string read_line() { return read_until("\n"); }
  std::string read_all();
  std::string ask(std::string_view line);  // sends, and reads a line
  End end() const;
  End wait_end();                       // discards what comes before it
  bool quiet(Duration time = kMoment);  // neither a byte nor an end comes

  void finish();    // ends our direction in order: close_notify over TLS, else FIN
  void send_fin();  // with no close_notify
  void close();
  void reset();      // once the peer's kernel has all that was sent
  void vanish();     // answers no packet from now on, like a host that has lost its power
  void interrupt();  // from any thread: ends both directions, and so every wait

  int fd() const;
  std::string local_address() const;

 private:
  friend std::optional<Socket> try_connect(const std::string& address, const std::string& from);

  struct State;
  std::unique_ptr<State> state_;
};

// The first flight of a TLS client.
std::string client_hello(const TlsOptions& options);

// A listening socket, for a test that plays the server itself.
class Acceptor {
 public:
  explicit Acceptor(std::string address = free_address(), int backlog = 1024);

  const std::string& address() const { return address_; }
  Socket accept();  // throws if nobody comes
  std::optional<Socket> try_accept(Duration time = kMoment, Duration socket_patience = kPatience);
  void stop();  // from any thread: refuses from now on

 private:
  std::string address_;
  Descriptor descriptor_;
};

// An address to which a connect hangs, because its backlog is full.
struct BusyAcceptor : Acceptor {
  BusyAcceptor() : Acceptor(free_address(), 0) {}
  void make_room() { accept(); }

  Socket occupant = connect_to(address());
};

}  // namespace culvert::test
