#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "daemon/admin/tap_queue.h"

namespace culvert::admin {

// Takes what clients send on the workers, for the control thread to pass on. What does not fit is counted, so no worker
// waits. Each piece becomes a line of hexadecimal digits.
class RawTap final : public PrintingTap {
 public:
  static constexpr size_t kMostBytes = 4 * kMiB;
  static constexpr size_t kMostPieces = 256 * kKiB;
  static constexpr size_t kLongestPiece = 16 * kMiB;
  static constexpr char kPartPrefix = '+';  // starts a line whose bytes end no message

  explicit RawTap(std::optional<IpAddress> client) : client_(client) {}

  void see_input(const Endpoint& client, Bytes bytes, bool ends_message) override;
  std::string take_lines() override;

  static std::string bytes_of(Bytes line);  // throws if it is none of these lines

 private:
  struct Piece {
    uint32_t size;
    bool ends_message;
  };

  const std::optional<IpAddress> client_;
  std::atomic<bool> full_ = false;
  std::atomic<uint64_t> missed_bytes_ = 0;
  std::mutex mutex_;  // held only to append or to swap
  std::vector<Piece> pieces_;
  std::string bytes_;
};

}  // namespace culvert::admin
