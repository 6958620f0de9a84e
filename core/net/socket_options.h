#pragma once

#include "core/base/time.h"

// A socket that has no such option, such as a Unix one, is left as it is. A listening socket passes these on to the
// sockets that it accepts.
namespace culvert {

void set_no_delay(int socket);
// Without this, the kernel leaves a TCP urgent byte out of the stream.
void set_urgent_inline(int socket);

// Probes after `silence`, and gives a dead peer up 30 s later.
void set_keep_alive(int socket, Duration silence);

void set_unsent_limit(int socket, size_t bytes);

// While set on a socket that connects, the last segment of the handshake waits for data to carry it.
void set_holds_ack(int socket, bool holds);

// bind() then leaves the port to connect(), which can use one port for many servers.
void set_binds_no_port(int socket);

void set_reset_on_close(int socket, bool resets = true);

}  // namespace culvert
