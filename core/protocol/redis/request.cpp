#include "core/protocol/redis/request.h"

#include <array>
#include <charconv>

namespace culvert::redis {
namespace {

bool is_keyword(const Argument& argument, Bytes word) {
  std::array<char, kNameRoom> room;
  return argument.keyword(room) == word;
}

size_t number_in(const std::optional<Argument>& argument) {
  std::array<char, kNameRoom> room;
  const Bytes digits = argument ? argument->keyword(room) : Bytes();
  size_t number = 0;
  std::from_chars(digits.begin(), digits.end(), number);
  return number;
}

// The values of other options are passed over, since a group or a password may be spelt like the option.
bool skip_past_option(Arguments& arguments, Bytes wanted, Bytes last = {}) {
  std::array<char, kNameRoom> room;
  while (const std::optional<Argument> argument = arguments.next()) {
    const Bytes option = argument->keyword(room);
    if (option == wanted) return true;
    if (option == last && !last.empty()) return false;
    if (option == "GROUP" || option == "AUTH2") arguments.after(1);
    if (option == "AUTH") arguments.next();
  }
  return false;
}

// A first key, and what follows it.
struct KeyRun {
  Arguments rest;
  std::optional<Argument> first{};
  size_t count = 1;  // as the command itself says, if it does
};

KeyRun counted_keys(Arguments arguments, size_t before) {
  const size_t count = number_in(arguments.after(before));
  const std::optional<Argument> first = count > 0 ? arguments.next() : std::nullopt;
  return {arguments, first, count};
}

KeyRun keys_from(Arguments arguments, size_t before, size_t count = 1) {
  const std::optional<Argument> first = arguments.after(before);
  return {arguments, first, count};
}

KeyRun keys_of_migrate(Arguments arguments) {
  const KeyRun one = keys_from(arguments, 2);
  Arguments rest = one.rest;
  if (!one.first || !is_keyword(*one.first, "") || !skip_past_option(rest, "KEYS")) return one;
  const KeyRun listed = keys_from(rest, 0, SIZE_MAX);
  return listed.first ? listed : one;
}

KeyRun find_keys(FirstKey where, Arguments arguments) {
  switch (where) {
    case kNoKey:
      break;
    case kAt1:
      return keys_from(arguments, 0);
    case kAt2:
      return keys_from(arguments, 1);
    case kCountAt1:
      return counted_keys(arguments, 0);
    case kCountAt2:
      return counted_keys(arguments, 1);
    case kStreams:
      if (skip_past_option(arguments, "STREAMS")) return keys_from(arguments, 0);
      break;
    case kMigrate:
      return keys_of_migrate(arguments);
  }
  return {arguments};
}

void append_next(Arguments rest, size_t most, size_t gap, std::vector<Argument>& keys) {
  for (std::optional<Argument> key; most > 0 && (key = rest.after(gap)); --most) keys.push_back(*key);
}

// Calls `visit(option, value)` for SORT's and GEORADIUS's options that take a key or a pattern.
template <class Visit>
void each_key_option(Arguments rest, const Visit& visit) {
  std::array<char, kNameRoom> room;
  while (const std::optional<Argument> argument = rest.next()) {
    const Bytes option = argument->keyword(room);
    if (option != "STORE" && option != "STOREDIST" && option != "BY" && option != "GET") continue;
    if (const std::optional<Argument> value = rest.next()) visit(option, *value);
  }
}

}  // namespace

std::optional<Request> Request::of(Bytes message) {
  const std::optional<Arguments> arguments = Arguments::of(message);
  return arguments ? of(*arguments) : std::nullopt;
}

std::optional<Request> Request::of(Arguments arguments) {
  const std::optional<Argument> first = arguments.next();
  if (!first) return std::nullopt;
  std::array<char, kNameRoom> room;
  const Bytes name = first->keyword(room);
  const Command* command = name.find('|') == Bytes::npos ? find_command(name) : nullptr;
  if (command != nullptr && (command->flags & kGroup) != 0) {
    if (const std::optional<Argument> second = Arguments(arguments).next()) {
      room[name.size()] = '|';
      const Bytes subcommand = second->keyword(std::span(room).subspan(name.size() + 1));
      command = find_command({room.data(), subcommand.end()});
    }
  }
  return command != nullptr ? std::optional(Request{command, arguments}) : std::nullopt;
}

std::optional<Argument> Request::first_key() const { return find_keys(command->first_key, arguments).first; }

void Request::append_keys(std::vector<Argument>& keys) const {
  auto [rest, first, count] = find_keys(command->first_key, arguments);
  if (!first) return;
  keys.push_back(*first);
  switch (command->more_keys) {
    case kNoMore:
      return;
    case kOneMore:
      return append_next(rest, 1, 0, keys);
    case kToEnd:
      return append_next(rest, SIZE_MAX, 0, keys);
    case kButLast:
      return append_next(rest, std::max<size_t>(rest.count(), 1) - 1, 0, keys);
    case kPairs:
      return append_next(rest, SIZE_MAX, 1, keys);
    case kCounted:
    case kListed:
      return append_next(rest, count - 1, 0, keys);
    case kCountedPairs:
      return append_next(rest, count - 1, 1, keys);
    case kThenCounted:
      count = number_in(rest.next());
      return append_next(rest, count, 0, keys);
    case kHalf:
      return append_next(rest, (std::max<size_t>(rest.count(), 1) - 1) / 2, 0, keys);
    case kGeoStore:
      rest.next();  // a member may be spelt like an option
      [[fallthrough]];
    case kSortStore:
      return each_key_option(rest, [&keys](Bytes option, const Argument& value) {
        if (option.starts_with("STORE")) keys.push_back(value);
      });
  }
}

bool Request::has_key_pattern() const {
  if (command->more_keys != kSortStore) return false;
  bool any = false;
  std::string scratch;
  each_key_option(keys_from(arguments, 0).rest, [&](Bytes option, const Argument& value) {
    any = any || (option != "STORE" && value.value(scratch).find('*') != Bytes::npos);
  });
  return any;
}

bool Request::blocks() const {
  Arguments rest = arguments;
  return skip_past_option(rest, "BLOCK", "STREAMS");
}

Bytes hash_tag(Bytes key) {
  const size_t open = key.find('{');
  const size_t close = open == Bytes::npos ? open : key.find('}', open + 1);
  return close == Bytes::npos || close == open + 1 ? key : key.substr(open + 1, close - open - 1);
}

}  // namespace culvert::redis
