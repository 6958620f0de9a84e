#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/stats/tap.h"

namespace culvert::admin {

// Takes note of messages on the workers, for the control thread to print. What does not fit is counted, so no worker
// waits.
class TapQueue final : public Tap {
 public:
  static constexpr size_t kMostMessages = 4096;
  static constexpr size_t kMostPayload = 512 * kKiB;
  static constexpr size_t kLongestPayload = 16 * kKiB;
  static constexpr char kCommentPrefix = '#';  // starts a line that is not a message

  TapQueue(std::optional<IpAddress> client, bool payload) : client_(client), payload_(payload) {}

  void see(uint64_t connection, const Endpoint& client, Direction direction, Bytes message) override;
  std::string take_lines();  // one for each message since the last call

 private:
  struct TappedMessage {
    std::chrono::system_clock::time_point time;
    uint64_t connection;
    Endpoint client;
    Direction direction;
    size_t size;
  };

  const std::optional<IpAddress> client_;
  const bool payload_;
  std::atomic<bool> full_ = false;
  std::atomic<uint64_t> missed_ = 0;
  std::mutex mutex_;  // held only to append or to swap
  std::vector<TappedMessage> messages_;
  std::string payloads_;
};

}  // namespace culvert::admin
