#include "core/net/socket_group.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <cerrno>
#include <system_error>

namespace culvert {

SocketGroup::SocketGroup(std::vector<SharedDescriptor> members) : members_(std::move(members)) {
  if (members_.size() == 1) return;
  const auto check = [](int result) {
    if (result < 0) throw std::system_error(errno, std::generic_category(), "cannot watch its sockets");
  };
  set_ = Descriptor(epoll_create1(EPOLL_CLOEXEC));
  check(set_.get());
  for (const SharedDescriptor& member : members_) {
    epoll_event wanted{.events = EPOLLIN, .data = {.fd = member->get()}};
    check(epoll_ctl(set_.get(), EPOLL_CTL_ADD, member->get(), &wanted));
  }
}

// The set is level-triggered, so the kernel puts a socket that it has reported behind the others that are ready.
Descriptor SocketGroup::accept(SocketAddress& peer) const {
  epoll_event ready{.data = {.fd = members_.front()->get()}};
  if (set_ && epoll_wait(set_.get(), &ready, 1, 0) < 1) {
    errno = EAGAIN;
    return {};
  }
  return Descriptor(accept4(ready.data.fd, peer.get(), &peer.size, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

}  // namespace culvert
