#include "tests/simulation/framings.h"

#include <algorithm>
#include <array>

#include "tests/simulation/promise.h"

namespace culvert::sim {
namespace {

using Form = Framing::Form;

constexpr Bytes kJsonSpace = " \r\n";

constexpr std::array kLengthPrefixes{
    Framing{"{length_field: {length_bytes: 2}}", Form::length_prefix, 2},
    Framing{"{length_field: {length_bytes: 4}}", Form::length_prefix, 4},
};

constexpr std::array kOtherFramings{
    Framing{.yaml = "line", .form = Form::delimited, .end = "\n"},
    Framing{.yaml = "{line: {ending: crlf}}", .form = Form::delimited, .end = "\r\n"},
    Framing{.yaml = "{delimiter: {end: '</m>'}}", .form = Form::delimited, .end = "</m>"},
    Framing{.yaml = "{delimiter: {start: '<m>', end: '</m>'}}", .form = Form::delimited, .start = "<m>", .end = "</m>"},
    Framing{.yaml = "mllp", .form = Form::delimited, .start = "\x0b", .end = "\x1c\r"},
    Framing{.yaml = "syslog_lf", .form = Form::delimited, .end = "\n"},
    Framing{.yaml = "syslog", .form = Form::counted},
    Framing{.yaml = "syslog", .form = Form::counted_or_line},
    Framing{.yaml = "json", .form = Form::json},
};

std::optional<std::string> cut(std::string& stream, size_t header, size_t size, size_t trailer) {
  if (stream.size() < header + size + trailer) return std::nullopt;
  std::string message = stream.substr(header, size);
  stream.erase(0, header + size + trailer);
  return message;
}

std::optional<std::string> take_prefixed(std::string& stream, size_t prefix) {
  size_t size = 0;
  for (const char byte : Bytes(stream).substr(0, prefix)) size = size << 8 | static_cast<uint8_t>(byte);
  return cut(stream, prefix, size, 0);
}

std::optional<std::string> take_delimited(std::string& stream, Bytes start, Bytes end) {
  require(start.starts_with(Bytes(stream).substr(0, start.size())), "a frame begins with its start delimiter");
  const size_t at = stream.find(end, start.size());
  if (at == std::string::npos) return std::nullopt;
  return cut(stream, start.size(), at - start.size(), end.size());
}

std::optional<std::string> take_counted(std::string& stream) {
  const size_t digits = stream.find_first_not_of("0123456789");
  if (digits == std::string::npos) return std::nullopt;
  require(digits > 0 && digits < 10 && stream[digits] == ' ', "a counted frame begins with its count");
  return cut(stream, digits + 1, std::stoul(stream.substr(0, digits)), 0);
}

// Every message is an array of one string, in which `"]` follows only a backslash.
std::optional<std::string> take_json(std::string& stream) {
  stream.erase(0, stream.find_first_not_of(kJsonSpace));
  require(stream.empty() || stream[0] == '[', "only white space stands between JSON values");
  for (size_t at = stream.find("\"]"); at != std::string::npos; at = stream.find("\"]", at + 1)) {
    const size_t backslashes = at - 1 - stream.find_last_not_of('\\', at - 1);
    if (backslashes % 2 == 0) return cut(stream, 0, at + 2, 0);
  }
  return std::nullopt;
}

}  // namespace

Framing Framing::draw(Random& random) {
  return random.one_in(4) ? draw_length_prefix(random) : kOtherFramings[random.below(kOtherFramings.size())];
}

Framing Framing::draw_length_prefix(Random& random) { return kLengthPrefixes[random.below(kLengthPrefixes.size())]; }

// Where a framing leaves a choice, the message's size makes it.
std::string Framing::frame(Bytes message) const {
  std::string text(message);
  if (form == Form::length_prefix) {
    std::string header(prefix, 0);
    for (size_t at = prefix, size = message.size(); at-- > 0; size >>= 8) header[at] = static_cast<char>(size);
    return header + text;
  }
  if (form == Form::delimited) return std::string(start).append(message).append(end);
  if (form == Form::json) return text.append(kJsonSpace.substr(message.size() % (kJsonSpace.size() + 1)));
  if (form == Form::counted_or_line && message.size() % 2 == 0) return text + '\n';
  return std::to_string(message.size()) + ' ' + text;
}

std::optional<std::string> Framing::take_message(std::string& stream) const {
  if (form == Form::length_prefix) return take_prefixed(stream, prefix);
  if (form == Form::delimited) return take_delimited(stream, start, end);
  if (form == Form::json) return take_json(stream);
  if (form == Form::counted_or_line && stream.starts_with('<')) return take_delimited(stream, "", "\n");
  return take_counted(stream);
}

}  // namespace culvert::sim
