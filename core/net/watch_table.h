#pragma once

#include <cstdint>

#include "core/net/network.h"

// Which Readiness each socket of the process reports to. Closing a socket usually takes it out of its epoll set, but
// not while another process refers to it: the other engine of an upgrade does, and for a moment so does `lsof`. An
// event therefore carries a token and not a pointer, and a token that has been revoked finds nothing. That is cheaper
// than an EPOLL_CTL_DEL before every close. Only a socket's worker may enter or revoke it.
namespace culvert::watch_table {

inline constexpr uint64_t kNoToken = UINT64_MAX;

uint64_t enter(int socket, Readiness& readiness);  // revokes the socket's earlier token
void redirect(int socket, Readiness& readiness);   // keeps its token
void revoke(int socket);
Readiness* find(uint64_t token);

}  // namespace culvert::watch_table
