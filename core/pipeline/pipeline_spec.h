#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/framing/framing_spec.h"

namespace culvert {

class Stage;

// One direction of a connection. With nothing set, it relays bytes.
struct PipelineSpec {
  std::optional<FramingSpec> decode{};
  std::vector<std::shared_ptr<const Stage>> stages{};
  std::optional<FramingSpec> encode{};
};

// The replies' pipeline where none is given. `merged`: they come from several connections, as in spread and multiplex.
// Throws std::invalid_argument, with words for the user, if the requests' framings cannot be run backwards.
PipelineSpec mirrored_replies(const PipelineSpec& requests, bool merged);

// The part of a message that picks its server.
struct MessageKeySpec {
  std::optional<std::string> regex{};  // its first group, or else the whole match
  size_t offset = 0;                   // without a regex
  size_t bytes = 0;

  bool operator==(const MessageKeySpec&) const = default;
};

}  // namespace culvert
