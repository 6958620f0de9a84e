#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/spec/framing_spec.h"

namespace culvert {

// `drop` and `keep`.
struct FilterSpec {
  enum class Action : uint8_t { drop, keep };

  Action action = Action::drop;
  std::string regex{};

  bool operator==(const FilterSpec&) const = default;
};

// In `with`, \0 is the match, \1 to \9 are its groups and \\ is a backslash.
struct ReplaceSpec {
  std::string regex{};
  std::string with{};

  bool operator==(const ReplaceSpec&) const = default;
};

struct RateLimitSpec {
  enum class Unit : uint8_t { messages, bytes };
  enum class Scope : uint8_t { connection, listener };

  uint64_t per_second = 1;
  Unit unit = Unit::messages;
  Scope scope = Scope::connection;

  bool operator==(const RateLimitSpec&) const = default;
};

// Sends a copy of each message by one more of the route's outlets, as `mirror` does.
struct CopySpec {
  uint32_t outlet = 0;

  bool operator==(const CopySpec&) const = default;
};

using StageSpec = std::variant<FilterSpec, ReplaceSpec, RateLimitSpec, CopySpec>;

// One direction of a connection. With nothing set, it relays bytes.
struct PipelineSpec {
  std::optional<FramingSpec> decode{};
  std::vector<StageSpec> stages{};
  std::optional<FramingSpec> encode{};

  // The framing of what leaves it.
  const std::optional<FramingSpec>& output() const { return encode ? encode : decode; }

  bool operator==(const PipelineSpec&) const = default;
};

// The part of a message that picks its server.
struct MessageKeySpec {
  std::optional<std::string> regex{};  // its first group, or else the whole match
  size_t offset = 0;                   // without a regex
  size_t bytes = 0;

  bool operator==(const MessageKeySpec&) const = default;
};

}  // namespace culvert
