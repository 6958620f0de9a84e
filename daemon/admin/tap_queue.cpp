#include "daemon/admin/tap_queue.h"

#include <fmt/format.h>

#include "core/base/text.h"
#include "core/base/time.h"

namespace culvert::admin {

void TapQueue::see(uint64_t connection, const Endpoint& client, Direction direction, Bytes message) {
  if (!dropped_) note(connection, client, direction, message, 0);
}

void TapQueue::see_dropped(uint64_t connection, const Endpoint& client, Direction direction, Bytes message,
                           uint32_t step) {
  if (dropped_) note(connection, client, direction, message, step);
}

void TapQueue::note(uint64_t connection, const Endpoint& client, Direction direction, Bytes message, uint32_t step) {
  if (client_ && client.ip != *client_) return;
  if (full_.load(std::memory_order_relaxed)) {
    missed_.fetch_add(1, std::memory_order_relaxed);
    return;
  }
  const auto now = std::chrono::system_clock::now();
  const std::lock_guard lock(mutex_);
  messages_.push_back({now, connection, client, direction, message.size(), step});
  if (payload_) payloads_ += message.substr(0, kLongestPayload);
  if (messages_.size() >= kMostMessages || payloads_.size() >= kMostPayload) full_ = true;
}

std::string TapQueue::take_lines() {
  std::vector<TappedMessage> messages;
  std::string payloads;
  uint64_t missed = 0;
  {
    const std::lock_guard lock(mutex_);
    messages.swap(messages_);
    payloads.swap(payloads_);
    missed = missed_.exchange(0);
    full_ = false;
  }
  fmt::memory_buffer lines;
  const auto out = fmt::appender(lines);
  Bytes unread = payloads;
  for (const TappedMessage& message : messages) {
    const auto time = message.time.time_since_epoch();
    fmt::format_to(out, "{:02}:{:02}:{:02}.{:03}Z {} {} {:7} {} B", time / 1h % 24, time / 1min % 60, time / 1s % 60,
                   time / 1ms % 1000, message.connection, message.client.to_string(),
                   kDirectionNames[static_cast<size_t>(message.direction)], message.size);
    if (dropped_) fmt::format_to(out, " dropped by step {}", message.step);
    if (payload_) {
      const size_t shown = std::min(message.size, kLongestPayload);
      fmt::format_to(out, " \"{}\"{}", printable(unread.substr(0, shown)), shown < message.size ? "..." : "");
      unread.remove_prefix(shown);
    }
    lines.push_back('\n');
  }
  if (missed > 0) fmt::format_to(out, "{} {} more not shown\n", kCommentPrefix, missed);
  return fmt::to_string(lines);
}

}  // namespace culvert::admin
