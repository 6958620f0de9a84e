#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/net/descriptor.h"

// How the supervisor and its engines talk. A supervisor is never upgraded, so every later engine must keep to this: add
// message types, never change one. Each side ignores those that it does not know.
namespace culvert {

// In the environment of an engine that an upgrade starts: the descriptors of its link, the lease file and the channel.
inline constexpr const char* kEngineVariable = "CULVERT_ENGINE";

namespace message_type {

// To an engine. A graceful stop comes as SIGTERM instead, which also ends one that is still loading.
inline constexpr std::string_view kStopNow = "halt";
inline constexpr std::string_view kReload = "reload";
inline constexpr std::string_view kUpgrade = "upgrade";
inline constexpr std::string_view kWarn = "warn";  // with a line for the log

// From the serving engine.
inline constexpr std::string_view kNotify = "notify";  // with a state for sd_notify()
inline constexpr std::string_view kStart = "start";    // with the candidate's channel, and a socket to tell of its end
inline constexpr std::string_view kKill = "kill";      // the candidate
inline constexpr std::string_view kPromote = "promote";

}  // namespace message_type

// One end of a SOCK_SEQPACKET pair. It never blocks, and any thread may send.
class SupervisorLink {
 public:
  struct Message {
    std::string type{};  // empty once the other side is gone
    std::string text{};
    std::vector<Descriptor> descriptors{};
  };

  SupervisorLink() = default;
  explicit SupervisorLink(Descriptor socket) : socket_(std::move(socket)) {}

  int socket() const { return socket_.get(); }
  // Returns false if the other side is gone or has no room.
  bool send(std::string_view type, std::string_view text = {}, std::span<const int> descriptors = {}) const;
  // Returns nothing if no message is waiting.
  std::optional<Message> receive() const;

 private:
  Descriptor socket_;
};

}  // namespace culvert
