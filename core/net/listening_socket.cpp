#include "core/net/listening_socket.h"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/stat.h>

#include <climits>
#include <cstring>
#include <system_error>

#include "core/base/text.h"

namespace culvert {
namespace {

constexpr int kListenerType = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;

[[noreturn]] void cannot_listen(const Address& address, int error, std::string_view note = "") {
  throw std::system_error(error, std::generic_category(),
                          fmt::format("cannot listen on {}{}", printable(address.to_string()), note));
}

bool has_ipv6() {
  static const bool kHasIt = Descriptor(::socket(AF_INET6, kListenerType, 0)) || errno != EAFNOSUPPORT;
  return kHasIt;
}

// IPv4 comes first, so that `localhost` is the same on every machine.
std::optional<IpAddress> look_up_local(const std::string& name) {
  for (const int family : {AF_INET, AF_INET6}) {
    const addrinfo hints{.ai_family = family, .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (::getaddrinfo(name.c_str(), nullptr, &hints, &found) != 0) continue;
    SocketAddress first;
    std::memcpy(first.get(), found->ai_addr, found->ai_addrlen);
    ::freeaddrinfo(found);
    return first.endpoint().ip;
  }
  return std::nullopt;
}

// The IP address or path to bind.
std::optional<Address> bound_form(const Address& address) {
  if (address.kind == Address::Kind::any) {
    return Address::of({*IpAddress::parse(has_ipv6() ? "::" : "0.0.0.0"), address.port});
  }
  if (address.kind != Address::Kind::host) return address;
  const std::optional<IpAddress> ip = look_up_local(address.name);
  return ip ? std::optional(Address::of({*ip, address.port})) : std::nullopt;
}

void remove_if_stale(const Address& address) {
  struct stat file {};
  if (::lstat(address.name.c_str(), &file) != 0) return;
  if (!S_ISSOCK(file.st_mode)) cannot_listen(address, EEXIST, ", which is not a socket");
  const SocketAddress target(address);
  const Descriptor probe(::socket(AF_UNIX, kListenerType, 0));
  if (::connect(probe.get(), target.get(), target.size) != 0 && errno == ECONNREFUSED) ::unlink(address.name.c_str());
}

int read_flag(int socket, int level, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  return ::getsockopt(socket, level, name, &value, &size) == 0 ? value : 0;
}

// While this lives, the sockets do not keep one another from binding.
class SharedPort {
 public:
  explicit SharedPort(std::vector<int> sockets) : sockets_(std::move(sockets)) { set(1); }
  SharedPort(const SharedPort&) = delete;
  ~SharedPort() { set(0); }

 private:
  void set(int value) const {
    for (const int socket : sockets_) ::setsockopt(socket, SOL_SOCKET, SO_REUSEPORT, &value, sizeof value);
  }

  std::vector<int> sockets_;
};

}  // namespace

Descriptor listen_on(const Address& address, bool owner_only, std::vector<int> replaced) {
  const std::optional<Address> bound = bound_form(address);
  if (!bound) cannot_listen(address, EADDRNOTAVAIL, ", whose name does not resolve");
  const SocketAddress local(*bound);
  const auto check = [&address](int result) {
    if (result < 0) cannot_listen(address, errno);
  };
  Descriptor socket(::socket(local.family(), kListenerType, 0));
  check(socket.get());
  const auto set_flag = [&](int level, int name, int value) {
    check(::setsockopt(socket.get(), level, name, &value, sizeof value));
  };
  if (local.family() == AF_UNIX) {
    remove_if_stale(address);
    // bind() gives the file the socket's mode, so it is never open to others.
    if (owner_only) check(::fchmod(socket.get(), S_IRUSR | S_IWUSR));
  } else {
    set_flag(SOL_SOCKET, SO_REUSEADDR, 1);
  }
  if (local.family() == AF_INET6) set_flag(IPPROTO_IPV6, IPV6_V6ONLY, address.kind != Address::Kind::any);
  if (!replaced.empty()) replaced.push_back(socket.get());
  const SharedPort shared(std::move(replaced));
  check(::bind(socket.get(), local.get(), local.size));
  check(::listen(socket.get(), INT_MAX));  // the kernel cuts it to net.core.somaxconn
  return socket;
}

Address local_address(int socket) {
  SocketAddress local;
  ::getsockname(socket, local.get(), &local.size);
  return local.address();
}

bool listens_on(int socket, const Address& address) {
  SocketAddress local;
  if (::getsockname(socket, local.get(), &local.size) != 0) return false;
  if (read_flag(socket, SOL_SOCKET, SO_TYPE) != SOCK_STREAM || !read_flag(socket, SOL_SOCKET, SO_ACCEPTCONN)) {
    return false;
  }
  const Address actual = local.address();
  if (actual.port != address.port || actual != bound_form(address)) return false;
  if (local.family() != AF_INET6 || actual.ip != IpAddress{}) return true;
  return (read_flag(socket, IPPROTO_IPV6, IPV6_V6ONLY) == 0) == (address.kind == Address::Kind::any);
}

}  // namespace culvert
