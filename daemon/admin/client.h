#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>

#include "daemon/admin/commands.h"
#include "daemon/admin/line_channel.h"

namespace culvert::admin {

// Asks one daemon, through its upgrades. Failures and refusals are thrown, in words for the user.
class Client {
 public:
  explicit Client(Target target) : target_(std::move(target)) {}

  // For a request that does no harm if it arrives twice.
  nlohmann::json request(const nlohmann::json& body, Duration timeout = 30s);
  // For one that must not be repeated, and takes as long as it takes.
  nlohmann::json request_once(const nlohmann::json& body);

  LineChannel& stream() { return *channel_; }  // what follows the latest reply

 private:
  std::optional<nlohmann::json> exchange(const nlohmann::json& body, Duration timeout);

  Target target_;
  std::optional<LineChannel> channel_;
};

}  // namespace culvert::admin
