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

// Where the others are.
enum MoreKeys : uint8_t {
  kNoMore,
  kOneMore,
  kToEnd,
  kButLast,
  kPairs,    // each has its value after it
  kCounted,  // as many in all as the argument before the first says
  kCountedPairs,
  kThenCounted,  // after their number, which follows the first
  kHalf,         // the other half of the arguments are their ids
  kSortStore,    // after the option STORE
  kGeoStore,     // after the options STORE and STOREDIST
  kListed,       // MIGRATE: to the end, if they come after KEYS
};

// What a command means for a connection that clients share.
enum class Role : uint8_t {
  // It gets one reply, and leaves the connection as it was.
  plain,
  gather,  // its reply has an element for each key
  count,   // its reply counts keys
  ping,
  echo,
  info,
  // It says who the client is.
  auth,
  hello,
  select,
  set_name,
  get_name,
  set_info,
  quit,
  reset,
  // These make sense only after one below, and are plain without it.
  exec,
  discard,
  unwatch,
  // These need a connection of their own: until their reply, until they are undone, or for good.
  block,
  may_block,  // with the option BLOCK
  wait,
  multi,
  watch,
  subscribe,
  unsubscribe,
  keep,
  stream,  // from now on, replies cannot be counted
};

struct Command {
  Bytes name;  // in upper case; a subcommand is GROUP|NAME
  uint8_t flags = kWrites;
  FirstKey first_key = kNoKey;
  MoreKeys more_keys = kNoMore;
  Role role = Role::plain;
};

// Every name is shorter than this.
inline constexpr size_t kNameRoom = 40;

std::span<const Command> commands();

// Null if the table lacks it.
const Command* find_command(Bytes name);

}  // namespace culvert::redis
