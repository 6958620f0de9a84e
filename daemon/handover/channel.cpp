#include "daemon/handover/channel.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>

#include "core/base/text.h"
#include "daemon/local_socket.h"

namespace culvert::handover {
namespace {

constexpr auto kStopCheck = 100ms;
constexpr Duration kShortTimeout = 1s;

}  // namespace

bool Channel::send(const Frame& frame) {
  bool open = write(frame.bytes, {});
  for (std::span<const int> left = frame.descriptors; open && !left.empty();) {
    const auto batch = left.first(std::min(left.size(), kDescriptorsPerSend));
    open = write("D", batch);
    left = left.subspan(batch.size());
  }
  return open;
}

Message Channel::receive(std::span<const RouteRef> routes) {
  std::string frame;
  std::vector<Descriptor> descriptors;
  read(frame, kHeaderSize, descriptors);
  const Extent extent = measure(frame);
  read(frame, extent.bytes + (extent.descriptors + kDescriptorsPerSend - 1) / kDescriptorsPerSend, descriptors);
  Message message = decode(Bytes(frame).substr(0, extent.bytes), std::move(descriptors), routes);
  if (const auto* refusal = std::get_if<Refusal>(&message)) throw Error(refusal->cause);
  return message;
}

Error Channel::out_of_turn(const Message& message) {
  return Error(fmt::format("the other engine sent `{}` out of turn", name_of(message)));
}

pid_t Channel::creator() const {
  ucred peer{};
  socklen_t size = sizeof peer;
  getsockopt(socket_.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer.pid;
}

bool Channel::is_readable() const {
  pollfd input{.fd = socket_.get(), .events = POLLIN};
  return poll(&input, 1, 0) > 0;
}

bool Channel::hang_up() {
  shutdown(socket_.get(), SHUT_WR);
  pollfd end{.fd = socket_.get(), .events = POLLRDHUP};
  return poll(&end, 1, kShortTimeout / 1ms) > 0;
}

bool Channel::write(Bytes bytes, std::span<const int> descriptors) {
  while (!bytes.empty()) {
    if (const ssize_t sent = send_with(socket_.get(), bytes, descriptors); sent >= 0) {
      bytes.remove_prefix(static_cast<size_t>(sent));
    } else if (errno == EAGAIN) {
      wait_for(POLLOUT);
    } else if (errno == EPIPE || errno == ECONNRESET) {
      return false;
    } else {
      throw Error("cannot send to the other engine: " + error_text(errno));
    }
  }
  return true;
}

// Extends `bytes` to `size`. Memory follows what arrives, not what a header declares.
void Channel::read(std::string& bytes, size_t size, std::vector<Descriptor>& descriptors) {
  for (size_t filled = bytes.size(); filled < size;) {
    if (filled == bytes.size()) bytes.resize(std::min(size, 4 * filled + kMiB));
    const ssize_t received = receive_with(socket_.get(), MutableBytes(bytes).subspan(filled), descriptors);
    if (received > 0) {
      filled += static_cast<size_t>(received);
    } else if (received == 0 || errno == ECONNRESET) {
      throw Closed("the other engine broke off the hand-over");
    } else if (errno == EAGAIN) {
      wait_for(POLLIN);
    } else {
      throw Error("cannot receive from the other engine: " + error_text(errno));
    }
  }
}

void Channel::wait_for(short event) {
  const TimePoint start = Clock::now();
  pollfd wanted{.fd = socket_.get(), .events = event};
  while (poll(&wanted, 1, kStopCheck / 1ms) <= 0) {
    const Duration silence = Clock::now() - start;
    if (stop_.stop_requested() && silence >= kShortTimeout) throw Error("the service is stopping");
    if (silence >= timeout_) {
      throw Error(fmt::format("timed out: the new engine did not answer within {:g}s", to_seconds(timeout_)));
    }
  }
}

}  // namespace culvert::handover
