#pragma once

#include <cstdint>

#include "core/base/bytes.h"
#include "core/base/cpu_clock.h"

namespace culvert {

inline constexpr size_t kDeepestJson = 1024;

inline bool is_json_space(char byte) { return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t'; }

// Where the tokens of a valid JSON object or array are. A token is a bracket, a comma, a colon, a string, a number or a
// literal, and is known by its place in their order, from 0.
struct JsonIndex {
  char first_byte(uint32_t token) const { return message[starts[token]]; }

  // The text from one token up to another, less the space before that one.
  Bytes between(uint32_t token, uint32_t next) const {
    const char* const start = message.data() + starts[token];
    const char* end = message.data() + starts[next];
    while (is_json_space(end[-1])) --end;
    return {start, static_cast<size_t>(end - start)};
  }

  Bytes value(uint32_t token) const { return between(token, after[token]); }

  Bytes inside_quotes(uint32_t token) const {
    const Bytes quoted = between(token, token + 1);
    return {quoted.data() + 1, quoted.size() - 2};
  }

  Bytes message;
  const uint32_t* starts = nullptr;  // of each token, in the message
  const uint32_t* after = nullptr;   // for the first token of a value, the token that follows the value
  bool has_escapes = false;
};

// Null unless the whole message is an object or an array of RFC 8259, though string values need not be UTF-8. The index
// lasts until this thread's next call, which is cheap if it is for the same bytes.
const JsonIndex* index_json(Bytes message);

// Field::reserve() for that index, which can take nine times the message. It ends the life of the last one.
bool reserve_json_index(Bytes message, const Stopwatch& used);

}  // namespace culvert
