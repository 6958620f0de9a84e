#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "core/net/socket_group.h"
#include "core/runtime/proxy.h"

namespace culvert {

// Where the boss accepts clients, and what serves them.
struct AcceptSource {
  std::shared_ptr<const SocketGroup> sockets;
  std::shared_ptr<const Frontend> frontend;
};

// The listeners' sockets by address, and the files of those that are Unix sockets. It is for the control thread, since
// binding may look up a name or touch a file system. The Acceptor shares the descriptors.
class ListeningSockets {
 public:
  using Groups = std::map<std::string, std::shared_ptr<const SocketGroup>>;  // by listener

  // Returns a socket for each address of `spec`: the present one, an inherited one or a new one. It changes nothing
  // here, and throws with the cause. `our_files` are the inherited Unix sockets that an earlier engine made.
  ListeningSockets bind(const Spec& spec, const std::vector<SharedDescriptor>& inherited,
                        const std::set<std::string>& our_files = {}) const;
  // Takes what bind() returned, removes the files of the sockets that it lacks, and returns what to accept from.
  std::vector<AcceptSource> replace(ListeningSockets next, const Frontends& frontends);
  // Leaves the files to the next engine.
  void disown_files();

  const Groups& groups() const { return groups_; }
  size_t descriptor_count() const;
  std::vector<SharedDescriptor> descriptors() const;
  std::vector<std::string> files() const;  // those that culvert has to remove in the end

 private:
  struct Socket;

  void open(const ListenerSpec& listener, const std::multimap<uint16_t, int>& leaving);
  void group(const ListenerSpec& listener, const ListeningSockets& earlier);

  std::map<Address, std::shared_ptr<Socket>> sockets_;
  Groups groups_;
};

}  // namespace culvert
