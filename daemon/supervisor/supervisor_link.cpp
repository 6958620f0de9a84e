#include "daemon/supervisor/supervisor_link.h"

#include <cerrno>

#include "daemon/local_socket.h"

namespace culvert {
namespace {

constexpr size_t kLongestNote = 4 * kKiB;

}  // namespace

bool SupervisorLink::send(std::string_view word, std::string_view text, std::span<const int> descriptors) const {
  const std::string packet = std::string(word).append(" ").append(text);
  return send_with(socket(), Bytes(packet).substr(0, kLongestNote), descriptors) > 0;
}

std::optional<SupervisorLink::Note> SupervisorLink::receive() const {
  Note note;
  std::array<char, kLongestNote> space{};
  const ssize_t size = receive_with(socket(), space, note.descriptors);
  if (size == 0) return note;
  // A peer that leaves notes unread causes one error, ahead of what it had sent.
  if (size < 0) return errno == ECONNRESET ? receive() : std::nullopt;
  const Bytes packet(space.data(), static_cast<size_t>(size));
  const size_t gap = packet.find(' ');
  note.word = packet.substr(0, gap);
  note.text = packet.substr(gap + 1);
  return note;
}

}  // namespace culvert
