#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/stats/tap.h"

namespace culvert::admin {

// A tap whose findings the control thread takes as lines of text.
class PrintingTap : public Tap {
 public:
  static constexpr char kCommentPrefix = '#';  // starts a line that is not a message

  virtual std::string take_lines() = 0;  // one for each message since the last call
};

// Takes note of messages on the workers, for the control thread to print. What does not fit is counted, so no worker
// waits.
class TapQueue final : public PrintingTap {
 public:
  static constexpr size_t kMostMessages = 4096;
  static constexpr size_t kMostPayload = 512 * kKiB;
  static constexpr size_t kLongestPayload = 16 * kKiB;

  // With `dropped`, it takes the messages that steps drop, in place of those that pass.
  TapQueue(std::optional<IpAddress> client, bool payload, bool dropped = false)
      : client_(client), payload_(payload), dropped_(dropped) {}

  void see(uint64_t connection, const Endpoint& client, Direction direction, Bytes message) override;
  void see_dropped(uint64_t connection, const Endpoint& client, Direction direction, Bytes message,
                   uint32_t step) override;
  std::string take_lines() override;

 private:
  struct TappedMessage {
    std::chrono::system_clock::time_point time;
    uint64_t connection;
    Endpoint client;
    Direction direction;
    size_t size;
    uint32_t step;  // that dropped it
  };

  void note(uint64_t connection, const Endpoint& client, Direction direction, Bytes message, uint32_t step);

  const std::optional<IpAddress> client_;
  const bool payload_;
  const bool dropped_;
  std::atomic<bool> full_ = false;
  std::atomic<uint64_t> missed_ = 0;
  std::mutex mutex_;  // held only to append or to swap
  std::vector<TappedMessage> messages_;
  std::string payloads_;
};

}  // namespace culvert::admin
