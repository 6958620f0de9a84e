#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/codec/framing_spec.h"

namespace culvert {

class Stage;

// One direction of a connection. With nothing set, it relays bytes.
struct PipelineSpec {
  std::optional<FramingSpec> decode{};
  std::vector<std::shared_ptr<const Stage>> stages{};
  std::optional<FramingSpec> encode{};
};

// The part of a message that picks its server.
struct MessageKeySpec {
  std::optional<std::string> regex{};  // its first group, or else the whole match
  size_t offset = 0;                   // without a regex
  size_t bytes = 0;

  bool operator==(const MessageKeySpec&) const = default;
};

}  // namespace culvert
