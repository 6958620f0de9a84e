#include "daemon/supervisor/supervisor_link.h"

#include <cerrno>

#include "daemon/local_socket.h"

namespace culvert {
namespace {

constexpr size_t kLongestMessage = 4 * kKiB;

}  // namespace

bool SupervisorLink::send(std::string_view type, std::string_view text, std::span<const int> descriptors) const {
  const std::string packet = std::string(type).append(" ").append(text);
  return send_with(socket(), Bytes(packet).substr(0, kLongestMessage), descriptors) > 0;
}

std::optional<SupervisorLink::Message> SupervisorLink::receive() const {
  Message message;
  std::array<char, kLongestMessage> space{};
  const ssize_t size = receive_with(socket(), space, message.descriptors);
  if (size == 0) return message;
  // A peer that leaves messages unread causes one error, ahead of what it had sent.
  if (size < 0) return errno == ECONNRESET ? receive() : std::nullopt;
  const Bytes packet(space.data(), static_cast<size_t>(size));
  const size_t gap = packet.find(' ');
  message.type = packet.substr(0, gap);
  message.text = packet.substr(gap + 1);
  return message;
}

}  // namespace culvert
