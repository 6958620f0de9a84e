#pragma once

#include <array>
#include <span>
#include <vector>

#include "core/base/bytes.h"
#include "core/net/descriptor.h"

// Sockets between the processes of the service, which carry descriptors as well as bytes. Nothing here blocks, and
// every descriptor is close-on-exec.
namespace culvert {

inline constexpr size_t kDescriptorsPerSend = 253;  // the kernel's SCM_MAX_FD

std::array<Descriptor, 2> socket_pair(int type);  // throws std::system_error
Descriptor copy_of_socket(int socket);            // none for -1; throws std::system_error

// As send() and recv(). If descriptors arrive that the process has no room for, the error is EMFILE.
ssize_t send_with(int socket, Bytes bytes, std::span<const int> descriptors = {});
ssize_t receive_with(int socket, MutableBytes into, std::vector<Descriptor>& descriptors);

}  // namespace culvert
