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

struct Acceptor::Door {
  enum class File : uint8_t { none, made, inherited };  // of a Unix socket that is culvert's to remove

  Door(boost::asio::io_context& io, Descriptor listening, Address where, File its_file)
      : socket(io, listening.release()), address(std::move(where)), file(its_file) {
    socket.native_non_blocking(true);
    set_no_delay(socket.native_handle());
  }
  Door(const Door&) = delete;
  ~Door() {
    if (file == File::made) unlink(address.name.c_str());
  }

  boost::asio::posix::stream_descriptor socket;
  Address address;
  File file;
  std::shared_ptr<const Entrance> entrance;
};

struct Acceptor::Pause {
  boost::asio::steady_timer timer;
};

Acceptor::Acceptor(boost::asio::io_context& io, Crew& crew, Capacity& capacity, uint64_t next_id)
    : io_(io), crew_(crew), capacity_(capacity), next_id_(next_id) {}

Acceptor::~Acceptor() = default;

Acceptor::Doors Acceptor::bind(const Spec& spec, std::vector<Descriptor> inherited,
                               const std::set<std::string>& our_files) {
  Inheritance inheritance(std::move(inherited));
  Doors doors;
  for (const auto& listener : spec.listeners) {
    const Address& address = listener->listen;
    if (const auto known = doors_.find(address); known != doors_.end()) {
      doors.insert(*known);
    } else if (Descriptor socket = inheritance.claim(address)) {
      const auto file = our_files.contains(address.name) ? Door::File::inherited : Door::File::none;
      doors[address] = std::make_shared<Door>(io_, std::move(socket), address, file);
    }
  }

  // A listener may move to other interfaces of the same port.
  std::multimap<uint16_t, int> leaving = inheritance.unclaimed_by_port();
  for (const auto& [address, door] : doors_) {
    if (!doors.contains(address)) leaving.emplace(address.port, door->socket.native_handle());
  }
  leaving.erase(0);
  for (const auto& listener : spec.listeners) {
    const Address& address = listener->listen;
    if (doors.contains(address)) continue;
    std::vector<int> replaced;
    for (auto [entry, end] = leaving.equal_range(address.port); entry != end; ++entry)
      replaced.push_back(entry->second);
    const auto file = address.kind == Address::Kind::path ? Door::File::made : Door::File::none;
    try {
      doors[address] = std::make_shared<Door>(io_, listen_on(address, false, std::move(replaced)), address, file);
    } catch (const std::system_error& error) {
      throw std::runtime_error(fmt::format("listener {}: {}", listener->name, error.what()));
    }
  }
  return doors;
}

void Acceptor::open(Doors doors, const Entrances& entrances) {
  for (const auto& [address, door] : std::exchange(doors_, std::move(doors))) {
    if (!doors_.contains(address)) retire(*door);
  }
  for (const auto& [name, entrance] : entrances) {
    const std::shared_ptr<Door>& door = doors_.at(entrance->spec->listen);
    const Duration keepalive = entrance->spec->connection.keepalive;
    if (!door->entrance || door->entrance->spec->connection.keepalive != keepalive) {
      set_keep_alive(door->socket.native_handle(), keepalive);
    }
    if (!std::exchange(door->entrance, entrance)) {
      log::info("listener {}: listening on {}", name, door->address.to_string());
      await(door);
    }
  }
  resume();
}

// Clients in the backlog believe that they are connected, and a close would reset them.
void Acceptor::retire(Door& door) {
  for (int count = 0; is_accepting_ && count < kLongestBacklog && has_room(*door.entrance); ++count) {
    if (accept_from(door) != 0) break;
  }
  crew_.deal(arrivals_);
  if (door.file == Door::File::inherited) door.file = Door::File::made;
}

void Acceptor::leave_to_next_engine() {
  for (const auto& entry : std::exchange(doors_, {})) entry.second->file = Door::File::none;
}

void Acceptor::set_accepting(bool accepting) {
  is_accepting_ = accepting;
  resume();
}

void Acceptor::resume() {
  if (!is_accepting_) return;
  for (const auto& parked : std::exchange(parked_, {})) {
    if (const auto door = parked.lock()) await(door);
  }
}

void Acceptor::await(const std::shared_ptr<Door>& door) {
  door->socket.async_wait(boost::asio::posix::stream_descriptor::wait_read,
                          [this, weak = std::weak_ptr(door)](const boost::system::error_code&) {
                            if (const auto ready = weak.lock()) serve(ready);
                          });
}

void Acceptor::serve(const std::shared_ptr<Door>& door) {
  int error = 0;
  for (int count = 0; is_accepting_ && count < kAcceptsPerTurn && error == 0 && has_room(*door->entrance); ++count) {
    error = accept_from(*door);
  }
  crew_.deal(arrivals_);
  if (is_accepting_ && !has_room(*door->entrance)) {
    // Asking first and looking again leaves no moment in which the last connection could end unnoticed.
    capacity_.awaited = true;
    if (has_room(*door->entrance)) return await(door);
    if (shortages_.allows(Clock::now())) {
      log::warn("listener {}: at max_connections or the descriptor limit; new clients wait in the backlog",
                door->entrance->spec->name);
    }
  } else if (error != 0 && error != EAGAIN) {
    back_off(*door, error);
  } else if (is_accepting_) {
    return await(door);
  }
  parked_.push_back(door);
}

int Acceptor::accept_from(Door& door) {
  SocketAddress peer;
  Descriptor socket(accept4(door.socket.native_handle(), peer.get(), &peer.size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket) return errno == ECONNABORTED ? 0 : errno;
  arrivals_.push_back({.id = next_id_++,
                       .socket = std::move(socket),
                       .client = peer.endpoint(),
                       .entrance = door.entrance,
                       .ticket = {door.entrance->listener, door.entrance->descriptors}});
  return 0;
}

bool Acceptor::has_room(const Entrance& entrance) const {
  return capacity_.in_use + entrance.descriptors <= capacity_.descriptors &&
         entrance.listener->connections() < entrance.spec->max_connections.value_or(SIZE_MAX);
}

// The socket stays readable while accepting fails, so only time can say when to try again.
void Acceptor::back_off(const Door& door, int error) {
  if (shortages_.allows(Clock::now())) {
    log::warn("listener {}: cannot accept for now: {}", door.entrance->spec->name, error_text(error));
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
  for (const auto& entry : doors_) all.push_back(entry.second->socket.native_handle());
  return all;
}

std::vector<std::string> Acceptor::socket_files() const {
  std::vector<std::string> all;
  for (const auto& [address, door] : doors_) {
    if (door->file != Door::File::none) all.push_back(address.name);
  }
  return all;
}

}  // namespace culvert
