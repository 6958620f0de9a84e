#pragma once

#include <cstdint>

#include "core/base/bytes.h"
#include "core/framing/framing.h"

// A frame of RESP is one element, which may announce others. Each starts with a byte for its type:
//
//   +OK CRLF            $5 CRLF hello CRLF            *2 CRLF element element
//
// A command is an array of bulk strings, or else a line of words, which is called inline.
namespace culvert::redis {

// What the start of an element says.
struct Header {
  Found found = Found::incomplete;
  size_t size = 0;
  uint64_t bytes = 0;     // of a string that follows, with its CRLF
  uint64_t elements = 0;  // that follow
  bool opens_line = false;
  Bytes fault{};  // why it is malformed
};

Header read_command_header(Bytes input);  // which starts with *
Header read_argument_header(Bytes input);
Header read_reply_header(Bytes input);

// These take a whole reply.
inline bool is_error(Bytes reply) { return reply.starts_with('-') || reply.starts_with('!'); }
bool is_push(Bytes reply);
Bytes first_element(Bytes reply);  // of an array or a push, if that is a string of one line

}  // namespace culvert::redis
