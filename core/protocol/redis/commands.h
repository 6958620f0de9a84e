#pragma once

#include <cstdint>
#include <span>

#include "core/base/bytes.h"

namespace culvert::redis {

enum CommandFlag : uint8_t {
  kWrites = 0,
  kReads = 1 << 0,  // it changes nothing but its own connection
  kGroup = 1 << 1,  // its first argument is a subcommand, which has a row of its own
};

// Where the first key is. The command's name is argument 0, even if it has a subcommand.
enum FirstKey : uint8_t {
  kNoKey,
  kAt1,
  kAt2,
  kCountAt1,  // after the number of keys, which may be 0
  kCountAt2,
  kStreams,  // after the option STREAMS
  kMigrate,  // at 3, or if that is empty, after the option KEYS
};

struct Command {
  Bytes name;  // in upper case; a subcommand is GROUP|NAME
  uint8_t flags = kWrites;
  FirstKey first_key = kNoKey;
};

// Every name is shorter than this.
inline constexpr size_t kNameRoom = 40;

std::span<const Command> commands();

// Null if the table lacks it.
const Command* find_command(Bytes name);

}  // namespace culvert::redis
