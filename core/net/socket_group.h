#pragma once

#include <vector>

#include "core/net/address.h"
#include "core/net/descriptor.h"

namespace culvert {

// The listening sockets of one listener, to be awaited as one descriptor. Several are in an epoll set of their own, so
// that whoever accepts does no work for those that have no client.
class SocketGroup {
 public:
  explicit SocketGroup(std::vector<SharedDescriptor> members);  // throws std::system_error

  const std::vector<SharedDescriptor>& members() const { return members_; }
  // Is readable while any member has a client.
  int readable() const { return set_ ? set_.get() : members_.front()->get(); }
  // Takes a non-blocking client from the members in turn. If there is none, errno says why.
  Descriptor accept(SocketAddress& peer) const;

 private:
  std::vector<SharedDescriptor> members_;
  Descriptor set_;
};

}  // namespace culvert
