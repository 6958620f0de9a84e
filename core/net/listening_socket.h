#pragma once

#include <vector>

#include "core/net/address.h"
#include "core/net/descriptor.h"

namespace culvert {

// A non-blocking, close-on-exec socket with a full backlog. A stale Unix socket file is replaced, a live one is not.
// `owner_only` gives such a file mode 0600. Throws std::system_error, which names the address.
// `replaced` are sockets of ours on the same port that are about to close, and so are not in the way.
Descriptor listen_on(const Address& address, bool owner_only = false, std::vector<int> replaced = {});

Address local_address(int socket);

// Whether a socket that was inherited is the one that listen_on(address) would make.
bool listens_on(int socket, const Address& address);

}  // namespace culvert
