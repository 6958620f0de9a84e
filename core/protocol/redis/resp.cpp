#include "core/protocol/redis/resp.h"

#include <limits>

namespace culvert::redis {
namespace {

constexpr size_t kMostNumberDigits = 19;
constexpr uint64_t kMostElements = std::numeric_limits<int32_t>::max();  // as in Redis

constexpr Header bad_header(Bytes fault) { return {.found = Found::malformed, .fault = fault}; }

// A line with a type and a number.
struct NumberLine {
  Found found = Found::incomplete;
  size_t size = 0;
  uint64_t magnitude = 0;
  bool is_negative = false;
};

NumberLine read_number(Bytes input) {
  NumberLine line{.is_negative = input.size() > 1 && input[1] == '-'};
  // Redis takes no plus or leading zero in a length, but RESP allows them in an integer.
  const bool is_length = input[0] != ':';
  const size_t first = line.is_negative || (!is_length && input.size() > 1 && input[1] == '+') ? 2 : 1;
  for (size_t at = first; at < input.size(); ++at) {
    if (input[at] == '\r' && at > first) {
      if (at + 1 == input.size()) break;
      line.found = input[at + 1] == '\n' ? Found::frame : Found::malformed;
      line.size = at + 2;
      return line;
    }
    if (input[at] < '0' || input[at] > '9' || at == first + kMostNumberDigits) return {Found::malformed};
    if (is_length && at > 1 && input[first] == '0') return {Found::malformed};
    line.magnitude = line.magnitude * 10 + static_cast<uint64_t>(input[at] - '0');
  }
  return {};
}

Header read_string_header(Bytes input, bool may_be_null) {
  const NumberLine line = read_number(input);
  if (line.found == Found::incomplete) return {};
  if (line.found == Found::frame && !line.is_negative) return {Found::frame, line.size, line.magnitude + 2};
  if (line.found == Found::frame && may_be_null && line.magnitude == 1) return {Found::frame, line.size};
  return bad_header("a Redis string has an invalid length");
}

// Its elements are `each` for every one that it counts, and `more`. A count down to -`lowest` means none.
Header read_aggregate_header(Bytes input, uint64_t lowest, uint64_t each = 1, uint64_t more = 0) {
  const NumberLine line = read_number(input);
  if (line.found == Found::incomplete) return {};
  if (line.found == Found::malformed || line.magnitude > (line.is_negative ? lowest : kMostElements)) {
    return bad_header("a Redis array or map has an invalid count");
  }
  return {.found = Found::frame, .size = line.size, .elements = line.is_negative ? 0 : line.magnitude * each + more};
}

Header read_literal(Bytes input, Bytes literal) {
  if (input.starts_with(literal)) return {Found::frame, literal.size()};
  return literal.starts_with(input) ? Header{} : bad_header("a Redis null or boolean is invalid");
}

}  // namespace

Header read_command_header(Bytes input) { return read_aggregate_header(input, uint64_t{1} << 63); }

Header read_argument_header(Bytes input) {
  if (input.empty()) return {};
  if (input[0] != '$') return bad_header("each argument of a Redis command must begin with $");
  return read_string_header(input, false);
}

Header read_reply_header(Bytes input) {
  if (input.empty()) return {};
  switch (input[0]) {
    case '+':
    case '-':
    case ',':  // a double
    case '(':  // a big number
      return {.found = Found::frame, .size = 1, .opens_line = true};
    case ':': {
      const NumberLine line = read_number(input);
      return line.found == Found::malformed ? bad_header("a Redis integer is invalid") : Header{line.found, line.size};
    }
    case '_':
      return read_literal(input, "_\r\n");
    case '#':
      return read_literal(input, input.starts_with("#t") ? "#t\r\n" : "#f\r\n");
    case '$':
    case '!':  // an error
    case '=':  // verbatim text
      return read_string_header(input, input[0] == '$');
    case '*':
    case '~':  // a set
    case '>':  // a push
      return read_aggregate_header(input, input[0] == '*' ? 1 : 0);
    case '%':
      return read_aggregate_header(input, 0, 2);
    case '|':  // attributes, which take the element that they describe with them
      return read_aggregate_header(input, 0, 2, 1);
    default:
      return bad_header("a Redis reply has an element of no known type");
  }
}

Bytes first_element(Bytes reply) {
  const size_t start = reply.find('\n', reply.find('\n') + 1) + 1;
  return reply.substr(start, reply.find('\r', start) - start);
}

// What confirms a subscription is a push too, but stands for its command's reply.
bool is_push(Bytes reply) { return reply.starts_with('>') && !first_element(reply).ends_with("subscribe"); }

}  // namespace culvert::redis
