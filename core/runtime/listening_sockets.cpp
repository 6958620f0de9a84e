#include "core/runtime/listening_sockets.h"

#include <fcntl.h>

#include <algorithm>

#include "core/net/listening_socket.h"
#include "core/net/socket_options.h"

namespace culvert {
namespace {

// Sockets that another process opened, each to be claimed by the listener with its address.
class InheritedSockets {
 public:
  explicit InheritedSockets(const std::vector<SharedDescriptor>& sockets) {
    for (const SharedDescriptor& socket : sockets) sockets_.emplace(key_of(local_address(socket->get())), socket);
  }

  SharedDescriptor claim(const Address& address) {
    for (auto [entry, end] = sockets_.equal_range(key_of(address)); entry != end; ++entry) {
      if (listens_on(entry->second->get(), address)) return std::move(sockets_.extract(entry).mapped());
    }
    return {};
  }

  std::multimap<uint16_t, int> unclaimed_by_port() const {
    std::multimap<uint16_t, int> all;
    for (const auto& entry : sockets_) all.emplace(local_address(entry.second->get()).port, entry.second->get());
    return all;
  }

 private:
  static std::string key_of(const Address& address) {
    return address.kind == Address::Kind::path ? std::filesystem::path(address.name).filename().string()
                                               : std::to_string(address.port);
  }

  std::multimap<std::string, SharedDescriptor> sockets_;
};

// A socket whose file was deleted cannot be reached. Ask only of our own: systemd's may lie outside our view.
bool is_deleted(const Address& address) { return access(address.name.c_str(), F_OK) != 0 && errno == ENOENT; }

std::vector<Address> addresses_of(const ListenerSpec& listener) {
  std::vector<Address> all;
  for (const AddressRange& range : listener.listen) std::ranges::move(range.addresses(), std::back_inserter(all));
  return all;
}

// Binding until none is left would take from open connections, and name one port as the cause.
void check_descriptor_limit(const Spec& spec) {
  size_t count = 0;
  for (const auto& listener : spec.listeners) {
    for (const AddressRange& range : listener->listen) count += range.size();
  }
  const auto limit = static_cast<size_t>(sysconf(_SC_OPEN_MAX));
  if (count <= limit - limit / 8) return;
  throw std::runtime_error(
      fmt::format("the listeners have {} addresses and ports, each of which takes a descriptor, but the limit is {}; "
                  "raise it with LimitNOFILE or ulimit -n",
                  count, limit));
}

}  // namespace

struct ListeningSockets::Socket {
  enum class File : uint8_t {
    foreign,    // there is none, or it is not this engine's to remove
    inherited,  // the earlier engine still needs it if this one fails to start
    owned,
  };

  Socket(SharedDescriptor listening, const Address& address, File its_file)
      : descriptor(std::move(listening)), path(address.name), file(its_file) {
    fcntl(descriptor->get(), F_SETFL, O_NONBLOCK);
    set_no_delay(descriptor->get());
    set_urgent_inline(descriptor->get());
  }
  Socket(const Socket&) = delete;
  ~Socket() {
    if (file == File::owned) unlink(path.c_str());
  }

  SharedDescriptor descriptor;
  std::string path;
  File file;
  std::optional<Duration> keepalive;  // none until a listener uses the socket
};

ListeningSockets ListeningSockets::bind(const Spec& spec, const std::vector<SharedDescriptor>& inherited,
                                        const std::set<std::string>& our_files) const {
  check_descriptor_limit(spec);
  InheritedSockets offered(inherited);
  ListeningSockets next;
  for (const auto& listener : spec.listeners) {
    for (const Address& address : addresses_of(*listener)) {
      if (const auto known = sockets_.find(address); known != sockets_.end()) {
        if (known->second->file == Socket::File::foreign || !is_deleted(address)) next.sockets_.insert(*known);
      } else if (SharedDescriptor socket = offered.claim(address)) {
        const auto file = our_files.contains(address.name) ? Socket::File::inherited : Socket::File::foreign;
        if (file == Socket::File::inherited && is_deleted(address)) continue;
        next.sockets_[address] = std::make_shared<Socket>(std::move(socket), address, file);
      }
    }
  }

  // A listener may move to other interfaces of the same port.
  std::multimap<uint16_t, int> leaving = offered.unclaimed_by_port();
  for (const auto& [address, socket] : sockets_) {
    if (!next.sockets_.contains(address)) leaving.emplace(address.port, socket->descriptor->get());
  }
  leaving.erase(0);
  for (const auto& listener : spec.listeners) {
    try {
      next.open(*listener, leaving);
      next.group(*listener, *this);
    } catch (const std::system_error& error) {
      throw std::runtime_error(fmt::format("listener {}: {}", listener->name, error.what()));
    }
  }
  return next;
}

void ListeningSockets::open(const ListenerSpec& listener, const std::multimap<uint16_t, int>& leaving) {
  for (const Address& address : addresses_of(listener)) {
    if (sockets_.contains(address)) continue;
    std::vector<int> replaced;
    for (auto [entry, end] = leaving.equal_range(address.port); entry != end; ++entry) {
      replaced.push_back(entry->second);
    }
    const auto file = address.kind == Address::Kind::path ? Socket::File::owned : Socket::File::foreign;
    sockets_[address] =
        std::make_shared<Socket>(shared_descriptor(listen_on(address, false, std::move(replaced))), address, file);
  }
}

void ListeningSockets::group(const ListenerSpec& listener, const ListeningSockets& earlier) {
  std::vector<SharedDescriptor> members;
  for (const Address& address : addresses_of(listener)) members.push_back(sockets_.at(address)->descriptor);
  const auto known = earlier.groups_.find(listener.name);
  const bool is_same = known != earlier.groups_.end() && known->second->members() == members;
  groups_[listener.name] = is_same ? known->second : std::make_shared<SocketGroup>(std::move(members));
}

std::vector<AcceptSource> ListeningSockets::replace(ListeningSockets next, const Frontends& frontends) {
  for (const auto& [address, socket] : std::exchange(sockets_, std::move(next.sockets_))) {
    const auto successor = sockets_.find(address);
    if (successor == sockets_.end() && socket->file == Socket::File::inherited) socket->file = Socket::File::owned;
    if (successor != sockets_.end() && successor->second != socket) socket->file = Socket::File::foreign;
  }
  groups_ = std::move(next.groups_);
  std::vector<AcceptSource> sources;
  for (const auto& [name, frontend] : frontends) {
    const ListenerSpec& spec = *frontend->spec;
    bool is_new = false;
    for (const Address& address : addresses_of(spec)) {
      Socket& socket = *sockets_.at(address);
      is_new |= !socket.keepalive;
      if (std::exchange(socket.keepalive, spec.connection.keepalive) != spec.connection.keepalive) {
        set_keep_alive(socket.descriptor->get(), spec.connection.keepalive);
      }
    }
    if (is_new) log::info("listener {}: listening on {}", name, to_string(spec.listen));
    sources.push_back({groups_.at(name), frontend});
  }
  return sources;
}

void ListeningSockets::disown_files() {
  for (const auto& entry : sockets_) entry.second->file = Socket::File::foreign;
}

size_t ListeningSockets::descriptor_count() const {
  const auto has_set = [](const auto& entry) { return entry.second->members().size() > 1; };
  return sockets_.size() + std::ranges::count_if(groups_, has_set);
}

std::vector<SharedDescriptor> ListeningSockets::descriptors() const {
  std::vector<SharedDescriptor> all;
  all.reserve(sockets_.size());
  for (const auto& entry : sockets_) all.push_back(entry.second->descriptor);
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
