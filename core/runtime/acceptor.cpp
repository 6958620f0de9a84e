#include "core/runtime/acceptor.h"

#include <algorithm>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>

#include "core/base/text.h"
#include "core/net/listening_socket.h"
#include "core/net/socket_options.h"

namespace culvert {
namespace {

constexpr int kAcceptsPerTurn = 64;
constexpr int kLongestBacklog = 65536;
constexpr Duration kShortagePause = 50ms;

// Sockets that another process opened, each to be claimed by the listener with its address.
class Inheritance {
 public:
  explicit Inheritance(std::vector<Descriptor> sockets) {
    for (Descriptor& socket : sockets) {
      const std::string key = key_of(local_address(socket));
      sockets_.emplace(key, std::move(socket));
    }
  }

  Descriptor claim(const Address& address) {
    for (auto [entry, end] = sockets_.equal_range(key_of(address)); entry != end; ++entry) {
      if (listens_on(entry->second.get(), address)) return std::move(sockets_.extract(entry).mapped());
    }
    return {};
  }

  std::multimap<uint16_t, int> unclaimed_by_port() const {
    std::multimap<uint16_t, int> all;
    for (const auto& entry : sockets_) all.emplace(local_address(entry.second).port, entry.second.get());
    return all;
  }

 private:
  static Address local_address(const Descriptor& socket) {
    SocketAddress local;
    getsockname(socket.get(), local.get(), &local.size);
    return local.address();
  }

  static std::string key_of(const Address& address) {
    return address.kind == Address::Kind::path ? std::filesystem::path(address.name).filename().string()
                                               : std::to_string(address.port);
  }

  std::multimap<std::string, Descriptor> sockets_;
};

}  // namespace

struct Acceptor::ListeningSocket {
  enum class File : uint8_t { none, made, inherited };  // of a Unix socket that is culvert's to remove

  ListeningSocket(boost::asio::io_context& io, Descriptor listening, Address where, File its_file)
      : socket(io, listening.release()), address(std::move(where)), file(its_file) {
    socket.native_non_blocking(true);
    set_no_delay(socket.native_handle());
  }
  ListeningSocket(const ListeningSocket&) = delete;
  ~ListeningSocket() {
    if (file == File::made) unlink(address.name.c_str());
  }

  boost::asio::posix::stream_descriptor socket;
  Address address;
  File file;
  std::shared_ptr<const Frontend> frontend;
};

struct Acceptor::Pause {
  boost::asio::steady_timer timer;
};

Acceptor::Acceptor(boost::asio::io_context& io, WorkerGroup& workers, DescriptorBudget& capacity, uint64_t next_id)
    : io_(io), workers_(workers), capacity_(capacity), next_id_(next_id) {}

Acceptor::~Acceptor() = default;

Acceptor::ListeningSockets Acceptor::bind(const Spec& spec, std::vector<Descriptor> inherited,
                                          const std::set<std::string>& our_files) {
  Inheritance inheritance(std::move(inherited));
  ListeningSockets listening;
  for (const auto& listener : spec.listeners) {
    const Address& address = listener->listen;
    if (const auto known = listening_.find(address); known != listening_.end()) {
      listening.insert(*known);
    } else if (Descriptor socket = inheritance.claim(address)) {
      const auto file =
          our_files.contains(address.name) ? ListeningSocket::File::inherited : ListeningSocket::File::none;
      listening[address] = std::make_shared<ListeningSocket>(io_, std::move(socket), address, file);
    }
  }

  // A listener may move to other interfaces of the same port.
  std::multimap<uint16_t, int> leaving = inheritance.unclaimed_by_port();
  for (const auto& [address, listener_socket] : listening_) {
    if (!listening.contains(address)) leaving.emplace(address.port, listener_socket->socket.native_handle());
  }
  leaving.erase(0);
  for (const auto& listener : spec.listeners) {
    const Address& address = listener->listen;
    if (listening.contains(address)) continue;
    std::vector<int> replaced;
    for (auto [entry, end] = leaving.equal_range(address.port); entry != end; ++entry)
      replaced.push_back(entry->second);
    const auto file = address.kind == Address::Kind::path ? ListeningSocket::File::made : ListeningSocket::File::none;
    try {
      listening[address] =
          std::make_shared<ListeningSocket>(io_, listen_on(address, false, std::move(replaced)), address, file);
    } catch (const std::system_error& error) {
      throw std::runtime_error(fmt::format("listener {}: {}", listener->name, error.what()));
    }
  }
  return listening;
}

void Acceptor::open(ListeningSockets listening, const Frontends& frontends) {
  for (const auto& [address, listener_socket] : std::exchange(listening_, std::move(listening))) {
    if (!listening_.contains(address)) retire(*listener_socket);
  }
  for (const auto& [name, frontend] : frontends) {
    const std::shared_ptr<ListeningSocket>& listener_socket = listening_.at(frontend->spec->listen);
    const Duration keepalive = frontend->spec->connection.keepalive;
    if (!listener_socket->frontend || listener_socket->frontend->spec->connection.keepalive != keepalive) {
      set_keep_alive(listener_socket->socket.native_handle(), keepalive);
    }
    if (!std::exchange(listener_socket->frontend, frontend)) {
      log::info("listener {}: listening on {}", name, listener_socket->address.to_string());
      await(listener_socket);
    }
  }
  resume();
}

// Clients in the backlog believe that they are connected, and a close would reset them.
void Acceptor::retire(ListeningSocket& listener_socket) {
  for (int count = 0; is_accepting_ && count < kLongestBacklog && has_room(*listener_socket.frontend); ++count) {
    if (accept_from(listener_socket) != 0) break;
  }
  workers_.deal(accepted_);
  if (listener_socket.file == ListeningSocket::File::inherited) listener_socket.file = ListeningSocket::File::made;
}

void Acceptor::leave_to_next_engine() {
  for (const auto& entry : std::exchange(listening_, {})) entry.second->file = ListeningSocket::File::none;
}

void Acceptor::set_accepting(bool accepting) {
  is_accepting_ = accepting;
  resume();
}

void Acceptor::resume() {
  if (!is_accepting_) return;
  for (const auto& parked : std::exchange(parked_, {})) {
    if (const auto listener_socket = parked.lock()) await(listener_socket);
  }
}

void Acceptor::await(const std::shared_ptr<ListeningSocket>& listener_socket) {
  listener_socket->socket.async_wait(boost::asio::posix::stream_descriptor::wait_read,
                                     [this, weak = std::weak_ptr(listener_socket)](const boost::system::error_code&) {
                                       if (const auto ready = weak.lock()) serve(ready);
                                     });
}

void Acceptor::serve(const std::shared_ptr<ListeningSocket>& listener_socket) {
  int error = 0;
  for (int count = 0; is_accepting_ && count < kAcceptsPerTurn && error == 0 && has_room(*listener_socket->frontend);
       ++count) {
    error = accept_from(*listener_socket);
  }
  workers_.deal(accepted_);
  if (is_accepting_ && !has_room(*listener_socket->frontend)) {
    // Asking first and looking again leaves no moment in which the last connection could end unnoticed.
    capacity_.awaited = true;
    if (has_room(*listener_socket->frontend)) return await(listener_socket);
    if (shortages_.allows(Clock::now())) {
      log::warn("listener {}: at max_connections or the descriptor limit; new clients wait in the backlog",
                listener_socket->frontend->spec->name);
    }
  } else if (error != 0 && error != EAGAIN) {
    back_off(*listener_socket, error);
  } else if (is_accepting_) {
    return await(listener_socket);
  }
  parked_.push_back(listener_socket);
}

int Acceptor::accept_from(ListeningSocket& listener_socket) {
  SocketAddress peer;
  Descriptor socket(
      accept4(listener_socket.socket.native_handle(), peer.get(), &peer.size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket) return errno == ECONNABORTED ? 0 : errno;
  accepted_.push_back({.id = next_id_++,
                       .socket = std::move(socket),
                       .client = peer.endpoint(),
                       .frontend = listener_socket.frontend,
                       .admission = {listener_socket.frontend->listener, listener_socket.frontend->descriptors}});
  return 0;
}

bool Acceptor::has_room(const Frontend& frontend) const {
  return capacity_.in_use + frontend.descriptors <= capacity_.descriptors &&
         frontend.listener->connections() < frontend.spec->max_connections.value_or(SIZE_MAX);
}

// The socket stays readable while accepting fails, so only time can say when to try again.
void Acceptor::back_off(const ListeningSocket& listener_socket, int error) {
  if (shortages_.allows(Clock::now())) {
    log::warn("listener {}: cannot accept for now: {}", listener_socket.frontend->spec->name, error_text(error));
  }
  if (pause_) return;
  pause_ = std::make_shared<Pause>(Pause{boost::asio::steady_timer(io_, kShortagePause)});
  pause_->timer.async_wait([this, weak = std::weak_ptr(pause_)](const boost::system::error_code&) {
    if (weak.expired()) return;
    pause_.reset();
    resume();
  });
}

std::vector<int> Acceptor::sockets() const {
  std::vector<int> all;
  for (const auto& entry : listening_) all.push_back(entry.second->socket.native_handle());
  return all;
}

std::vector<std::string> Acceptor::socket_files() const {
  std::vector<std::string> all;
  for (const auto& [address, listener_socket] : listening_) {
    if (listener_socket->file != ListeningSocket::File::none) all.push_back(address.name);
  }
  return all;
}

}  // namespace culvert
