#pragma once

#include "core/net/network.h"

namespace culvert {

// `queue` is SIOCINQ or SIOCOUTQ.
size_t queued_bytes(int socket, unsigned long queue);
SendState send_state_of(int socket);

}  // namespace culvert
