#include "core/runtime/listening_sockets.h"

#include <fcntl.h>

#include "core/net/listening_socket.h"
#include "core/net/socket_options.h"

namespace culvert {
namespace {

// Sockets that another process opened, each to be claimed by the listener with its address.
class InheritedSockets {
 public:
  explicit InheritedSockets(std::vector<Descriptor> sockets) {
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

struct ListeningSockets::Socket {
  enum class File : uint8_t {
    foreign,    // there is none, or it is not this engine's to remove
    inherited,  // the earlier engine still needs it if this one fails to start
    owned,
  };

  Socket(Descriptor listening, const Address& address, File its_file)
      : descriptor(std::make_shared<Descriptor>(std::move(listening))), path(address.name), file(its_file) {
    fcntl(descriptor->get(), F_SETFL, O_NONBLOCK);
    set_no_delay(descriptor->get());
  }
  Socket(const Socket&) = delete;
  ~Socket() {
    if (file == File::owned) unlink(path.c_str());
  }

  std::shared_ptr<const Descriptor> descriptor;
  std::string path;
  File file;
  std::optional<Duration> keepalive;  // none until a listener uses the socket
};

ListeningSockets ListeningSockets::bind(const Spec& spec, std::vector<Descriptor> inherited,
                                        const std::set<std::string>& our_files) const {
  InheritedSockets offered(std::move(inherited));
  ListeningSockets next;
  for (const auto& listener : spec.listeners) {
    const Address& address = listener->listen;
    if (const auto known = sockets_.find(address); known != sockets_.end()) {
      next.sockets_.insert(*known);
    } else if (Descriptor socket = offered.claim(address)) {
      const auto file = our_files.contains(address.name) ? Socket::File::inherited : Socket::File::foreign;
      next.sockets_[address] = std::make_shared<Socket>(std::move(socket), address, file);
    }
  }

  // A listener may move to other interfaces of the same port.
  std::multimap<uint16_t, int> leaving = offered.unclaimed_by_port();
  for (const auto& [address, socket] : sockets_) {
    if (!next.sockets_.contains(address)) leaving.emplace(address.port, socket->descriptor->get());
  }
  leaving.erase(0);
  for (const auto& listener : spec.listeners) {
    const Address& address = listener->listen;
    if (next.sockets_.contains(address)) continue;
    std::vector<int> replaced;
    for (auto [entry, end] = leaving.equal_range(address.port); entry != end; ++entry) {
      replaced.push_back(entry->second);
    }
    const auto file = address.kind == Address::Kind::path ? Socket::File::owned : Socket::File::foreign;
    try {
      next.sockets_[address] = std::make_shared<Socket>(listen_on(address, false, std::move(replaced)), address, file);
    } catch (const std::system_error& error) {
      throw std::runtime_error(fmt::format("listener {}: {}", listener->name, error.what()));
    }
  }
  return next;
}

std::vector<AcceptSource> ListeningSockets::replace(ListeningSockets next, const Frontends& frontends) {
  for (const auto& [address, socket] : std::exchange(sockets_, std::move(next.sockets_))) {
    if (!sockets_.contains(address) && socket->file == Socket::File::inherited) socket->file = Socket::File::owned;
  }
  std::vector<AcceptSource> sources;
  for (const auto& [name, frontend] : frontends) {
    const ListenerSpec& spec = *frontend->spec;
    Socket& socket = *sockets_.at(spec.listen);
    if (!socket.keepalive) log::info("listener {}: listening on {}", name, spec.listen.to_string());
    if (std::exchange(socket.keepalive, spec.connection.keepalive) != spec.connection.keepalive) {
      set_keep_alive(socket.descriptor->get(), spec.connection.keepalive);
    }
    sources.push_back({socket.descriptor, frontend});
  }
  return sources;
}

void ListeningSockets::disown_files() {
  for (const auto& entry : sockets_) entry.second->file = Socket::File::foreign;
}

std::vector<int> ListeningSockets::descriptors() const {
  std::vector<int> all;
  all.reserve(sockets_.size());
  for (const auto& entry : sockets_) all.push_back(entry.second->descriptor->get());
  return all;
}

std::vector<std::string> ListeningSockets::files() const {
  std::vector<std::string> all;
  for (const auto& entry : sockets_) {
    if (entry.second->file != Socket::File::foreign) all.push_back(entry.second->path);
  }
  return all;
}

}  // namespace culvert
