#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <system_error>

#include "core/base/bytes.h"
#include "core/base/time.h"
#include "core/net/descriptor.h"

namespace culvert::admin {

// A command's blocking connection to an admin socket.
class LineChannel {
 public:
  static std::optional<LineChannel> open(const std::filesystem::path& socket, std::error_code& error);

  void send(Bytes bytes);  // a failure shows as the end of the stream
  // Nothing at the end of the stream. Throws if the daemon stays silent for `timeout`, which may be kOff.
  std::optional<std::string> read_line(Duration timeout);
  bool has_line() const { return input_.find('\n', consumed_) != std::string::npos; }

 private:
  explicit LineChannel(Descriptor socket) : socket_(std::move(socket)) {}

  Descriptor socket_;
  std::string input_;
  size_t consumed_ = 0;
};

}  // namespace culvert::admin
