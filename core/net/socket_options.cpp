#include "core/net/socket_options.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <climits>

namespace culvert {
namespace {

constexpr std::chrono::seconds kLongestSilence{32767};  // the kernel's MAX_TCP_KEEPIDLE
constexpr int kProbeSeconds = 10;
constexpr int kProbes = 3;

template <class Value>
void set_option(int socket, int level, int name, Value value) {
  setsockopt(socket, level, name, &value, sizeof value);
}

}  // namespace

void set_no_delay(int socket) { set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1); }

void set_urgent_inline(int socket) { set_option(socket, SOL_SOCKET, SO_OOBINLINE, 1); }

void set_keep_alive(int socket, Duration silence) {
  if (silence != kOff) {
    const auto seconds = std::clamp(std::chrono::ceil<std::chrono::seconds>(silence), 1s, kLongestSilence);
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, static_cast<int>(seconds.count()));
    set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, kProbeSeconds);
    set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, kProbes);
  }
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, silence == kOff ? 0 : 1);
}

void set_unsent_limit(int socket, size_t bytes) {
  set_option(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, static_cast<int>(std::min<size_t>(bytes, INT_MAX)));
}

void set_holds_ack(int socket, bool holds) { set_option(socket, IPPROTO_TCP, TCP_QUICKACK, holds ? 0 : 1); }

void set_binds_no_port(int socket) { set_option(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1); }

void set_reset_on_close(int socket, bool resets) {
  set_option(socket, SOL_SOCKET, SO_LINGER, linger{.l_onoff = resets ? 1 : 0, .l_linger = 0});
}

}  // namespace culvert
