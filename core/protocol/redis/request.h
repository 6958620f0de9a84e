#pragma once

#include "core/protocol/redis/arguments.h"
#include "core/protocol/redis/commands.h"

namespace culvert::redis {

// A well-formed command that the table has.
struct Request {
  const Command* command;  // the subcommand's row, if it has one
  Arguments arguments;     // after the name

  static std::optional<Request> of(Bytes message);

  std::optional<Argument> first_key() const;
};

}  // namespace culvert::redis
