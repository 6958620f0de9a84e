#include "daemon/admin/client.h"

#include <thread>

#include "daemon/admin/documents.h"
#include "daemon/admin/locate.h"

namespace culvert::admin {
namespace {

constexpr Duration kRetryDelay = 20ms;
constexpr Duration kUpgradeTimeout = 2min;
constexpr int kMostAttempts = 3;
constexpr const char* kNoAnswer = "the daemon closed the connection without an answer";

}  // namespace

Json Client::request(const Json& body, Duration timeout) {
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    if (auto reply = exchange(body, timeout)) return std::move(*reply);
    std::this_thread::sleep_for(kRetryDelay);
  }
  throw std::runtime_error(kNoAnswer);
}

Json Client::request_once(const Json& body) {
  if (auto reply = exchange(body, kOff)) return std::move(*reply);
  throw std::runtime_error(kNoAnswer);
}

std::optional<Json> Client::exchange(const Json& body, Duration timeout) {
  for (const TimePoint deadline = Clock::now() + kUpgradeTimeout; Clock::now() < deadline;) {
    DaemonConnection daemon = locate(target_);
    // A command that asks again must not wander to another daemon.
    if (target_.config.empty()) target_.socket = daemon.socket;
    channel_ = std::move(daemon.channel);
    channel_->send(json_line(body));
    const auto line = channel_->read_line(timeout);
    if (!line) return std::nullopt;
    Json reply = Json::parse(*line, nullptr, false);
    if (!reply.is_object()) throw std::runtime_error(daemon.socket.native() + " is not culvert's admin socket");
    if (reply.contains("error")) throw std::runtime_error(reply["error"].get<std::string>());
    if (!reply.contains("retry")) return reply;
    std::this_thread::sleep_for(kRetryDelay);
  }
  throw std::runtime_error("an upgrade is still under way; try again");
}

}  // namespace culvert::admin
