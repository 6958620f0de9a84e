#include "core/net/tcp_info.h"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>

namespace culvert {
namespace {

constexpr uint32_t kLongestRoundTripMs = 2000;

// A live peer whose window is closed is probed only now and then, so its silence alone proves nothing.
bool has_left_unanswered(const tcp_info& info) {
  const bool ignores_data = info.tcpi_unacked > 0 && info.tcpi_last_data_sent < info.tcpi_last_ack_recv &&
                            info.tcpi_last_data_sent >= kLongestRoundTripMs;
  return ignores_data || info.tcpi_probes >= 2;
}

// All that a Unix peer has not read is charged to our own buffer.
SendState unix_send_state(int socket) {
  int buffer = 0;
  socklen_t size = sizeof buffer;
  getsockopt(socket, SOL_SOCKET, SO_SNDBUF, &buffer, &size);
  return {.window = static_cast<size_t>(buffer)};
}

}  // namespace

size_t queued_bytes(int socket, unsigned long queue) {
  int bytes = 0;
  ioctl(socket, queue, &bytes);
  return std::max(bytes, 0);
}

SendState send_state_of(int socket) {
  // It is asked first, so that what happens between the two calls can only make more count as transmitted.
  const size_t unacknowledged = queued_bytes(socket, SIOCOUTQ);
  tcp_info info{};
  socklen_t size = sizeof info;
  if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return unix_send_state(socket);
  const std::chrono::milliseconds silence(std::min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv));
  return {.unacknowledged = unacknowledged,
          .unsent = info.tcpi_notsent_bytes,
          .window = info.tcpi_snd_wnd,
          .silence = has_left_unanswered(info) ? silence : Duration::zero()};
}

}  // namespace culvert
