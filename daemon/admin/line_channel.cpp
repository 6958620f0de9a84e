#include "daemon/admin/line_channel.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/un.h>

#include <array>

#include "core/net/address.h"

namespace culvert::admin {

std::optional<LineChannel> LineChannel::open(const std::filesystem::path& socket, std::error_code& error) {
  if (socket.native().size() >= sizeof(sockaddr_un::sun_path)) {
    error = std::make_error_code(std::errc::filename_too_long);
    return std::nullopt;
  }
  const SocketAddress address(Address{.kind = Address::Kind::path, .name = socket});
  Descriptor descriptor(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval full_backlog_wait{.tv_sec = 5};
  setsockopt(descriptor.get(), SOL_SOCKET, SO_SNDTIMEO, &full_backlog_wait, sizeof full_backlog_wait);
  if (!descriptor || connect(descriptor.get(), address.get(), address.size) != 0) {
    error.assign(errno, std::generic_category());
    return std::nullopt;
  }
  return LineChannel(std::move(descriptor));
}

void LineChannel::send(Bytes bytes) { ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL); }

std::optional<std::string> LineChannel::read_line(Duration timeout) {
  size_t end = input_.find('\n', consumed_);
  while (end == std::string::npos) {
    input_.erase(0, std::exchange(consumed_, 0));
    pollfd readable{.fd = socket_.get(), .events = POLLIN};
    if (poll(&readable, 1, timeout == kOff ? -1 : static_cast<int>(timeout / 1ms)) == 0) {
      throw std::runtime_error(fmt::format("the daemon did not answer within {} s", timeout / 1s));
    }
    std::array<char, 64 * kKiB> chunk;
    const ssize_t size = recv(socket_.get(), chunk.data(), chunk.size(), MSG_DONTWAIT);
    if (size < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    if (size <= 0) return std::nullopt;
    const size_t searched = input_.size();
    input_.append(chunk.data(), static_cast<size_t>(size));
    end = input_.find('\n', searched);
  }
  const size_t start = std::exchange(consumed_, end + 1);
  return input_.substr(start, end - start);
}

}  // namespace culvert::admin
