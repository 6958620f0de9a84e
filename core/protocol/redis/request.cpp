#include "core/protocol/redis/request.h"

#include <array>

namespace culvert::redis {
namespace {

bool is_keyword(const Argument& argument, Bytes word) {
  std::array<char, kNameRoom> room;
  return argument.keyword(room) == word;
}

std::optional<Argument> key_after_count(Arguments arguments, size_t before) {
  const std::optional<Argument> count = arguments.after(before);
  std::array<char, 1> room;
  const Bytes digit = count ? count->keyword(room) : Bytes();
  return digit >= "1" && digit <= "9" ? arguments.next() : std::nullopt;
}

// The values of other options are passed over, since a group or a password may be spelt like the option.
std::optional<Argument> key_after_option(Arguments arguments, Bytes wanted) {
  std::array<char, kNameRoom> room;
  while (const std::optional<Argument> argument = arguments.next()) {
    const Bytes option = argument->keyword(room);
    if (option == wanted) return arguments.next();
    if (option == "GROUP" || option == "AUTH2") arguments.after(1);
    if (option == "AUTH") arguments.next();
  }
  return std::nullopt;
}

std::optional<Argument> key_of_migrate(Arguments arguments) {
  const std::optional<Argument> key = arguments.after(2);
  if (!key || !is_keyword(*key, "")) return key;
  const std::optional<Argument> listed = key_after_option(arguments, "KEYS");
  return listed ? listed : key;
}

}  // namespace

std::optional<Request> Request::of(Bytes message) {
  std::optional<Arguments> arguments = Arguments::of(message);
  if (!arguments) return std::nullopt;
  const std::optional<Argument> first = arguments->next();
  if (!first) return std::nullopt;
  std::array<char, kNameRoom> room;
  const Bytes name = first->keyword(room);
  const Command* command = name.find('|') == Bytes::npos ? find_command(name) : nullptr;
  if (command != nullptr && (command->flags & kGroup) != 0) {
    if (const std::optional<Argument> second = Arguments(*arguments).next()) {
      room[name.size()] = '|';
      const Bytes subcommand = second->keyword(std::span(room).subspan(name.size() + 1));
      command = find_command({room.data(), subcommand.end()});
    }
  }
  return command != nullptr ? std::optional(Request{command, *arguments}) : std::nullopt;
}

std::optional<Argument> Request::first_key() const {
  switch (command->first_key) {
    case kNoKey:
      break;
    case kAt1:
      return Arguments(arguments).next();
    case kAt2:
      return Arguments(arguments).after(1);
    case kCountAt1:
      return key_after_count(arguments, 0);
    case kCountAt2:
      return key_after_count(arguments, 1);
    case kStreams:
      return key_after_option(arguments, "STREAMS");
    case kMigrate:
      return key_of_migrate(arguments);
  }
  return std::nullopt;
}

}  // namespace culvert::redis
