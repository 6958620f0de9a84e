#pragma once

#include <string>

#include "core/base/bytes.h"
#include "tests/simulation/random.h"

// What clients send. A message is a JSON array of one string, so that every framing can carry it, except that
// for syslog it opens with `<`, without which a count is none. The string has an id,
// which every client reuses, then the client, the message's number, marks for the stages, and filling.
namespace culvert::sim {

inline constexpr size_t kIdOffset = 2;
inline constexpr size_t kIdBytes = 2;

inline constexpr char kReplaceMark = '@';
inline constexpr char kDropRequestMark = '!';
inline constexpr char kDropReplyMark = '%';

struct MessageName {
  size_t client;
  size_t number;
};

// `any_byte` allows line ends and the like in the filling.
std::string make_message(char opener, MessageName name, size_t filling, bool any_byte, Random& random);
MessageName read_name(Bytes message);  // throws if it has none

}  // namespace culvert::sim
