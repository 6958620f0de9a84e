#pragma once

#include <vector>

#include "core/protocol/redis/arguments.h"
#include "core/protocol/redis/commands.h"

namespace culvert::redis {

// A well-formed command that the table has.
struct Request {
  const Command* command;  // the subcommand's row, if it has one
  Arguments arguments;     // after the name

  static std::optional<Request> of(Bytes message);
  static std::optional<Request> of(Arguments arguments);

  std::optional<Argument> first_key() const;
  void append_keys(std::vector<Argument>& keys) const;
  bool has_key_pattern() const;  // it reads keys that it does not name
  bool blocks() const;           // as Role::may_block
};

// What picks a key's shard: the text in its first braces, or else all of it.
Bytes hash_tag(Bytes key);

}  // namespace culvert::redis
