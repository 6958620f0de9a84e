#pragma once

#include <array>
#include <mutex>
#include <optional>

#include "core/base/time.h"
#include "core/tls/openssl.h"

namespace culvert::tls {

inline constexpr std::chrono::seconds kSessionLifetime = 2h;

// The keys that seal session tickets. Each is replaced after a session's lifetime and forgotten after another, so
// that a stolen one opens little. For any thread.
class TicketKeys {
 public:
  using Name = std::array<unsigned char, 16>;
  struct Key {
    Name name{};
    std::array<unsigned char, 32> cipher{};
    std::array<unsigned char, 32> mac{};
    TimePoint made{};
  };

  Key current(TimePoint now);
  std::optional<Key> find(const Name& name, TimePoint now);

 private:
  std::mutex mutex_;
  std::optional<Key> current_, previous_;
};

// Has `context` use the keys of the process, which outlive reloads.
void use_process_ticket_keys(SSL_CTX* context);

}  // namespace culvert::tls
