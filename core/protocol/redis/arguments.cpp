#include "core/protocol/redis/arguments.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "core/protocol/redis/resp.h"

// Inline commands are split exactly as Redis splits them, since a guard must see the command that the server will.
namespace culvert::redis {
namespace {

constexpr Bytes kInlineSpace = " \t\r\n\v\f";
constexpr Bytes kEndsOfBareWord = " \t\r\n\"'";  // Redis skips \v and \f, but does not end a word at them

// Takes what follows a backslash between double quotes off the text, which is not empty.
char take_escaped(Bytes& text) {
  uint8_t byte = 0;
  if (text.size() >= 3 && text[0] == 'x' && std::from_chars(&text[1], &text[1] + 2, byte, 16).ptr == &text[1] + 2) {
    text.remove_prefix(3);
    return static_cast<char>(byte);
  }
  const char letter = text[0];
  text.remove_prefix(1);
  const size_t known = Bytes("nrtba").find(letter);
  return known == Bytes::npos ? letter : "\n\r\t\b\a"[known];
}

// Gives `take` each byte of the value of the word that starts the text. Returns the word's size, or npos if its quotes
// are wrong. A quote may open anywhere in a word, but must close at its end.
template <class Take>
size_t read_word(Bytes text, const Take& take) {
  const Bytes bare = text.substr(0, text.find_first_of(kEndsOfBareWord));
  for (const char byte : bare) take(byte);
  Bytes rest = text.substr(bare.size());
  if (!rest.starts_with('"') && !rest.starts_with('\'')) return bare.size();
  const char quote = rest[0];
  for (rest.remove_prefix(1); !rest.empty();) {
    const char byte = rest[0];
    rest.remove_prefix(1);
    if (byte == quote) {
      return rest.empty() || kInlineSpace.find(rest[0]) != Bytes::npos ? text.size() - rest.size() : Bytes::npos;
    }
    const bool escapes = byte == '\\' && !rest.empty() && (quote == '"' || rest[0] == quote);
    take(escapes ? take_escaped(rest) : byte);
  }
  return Bytes::npos;
}

}  // namespace

Bytes Argument::value(std::string& scratch) const {
  if (form != Form::quoted_word) return text;
  scratch.clear();
  read_word(wire, [&](char byte) { scratch += byte; });
  return scratch;
}

Bytes Argument::keyword(MutableBytes room) const {
  size_t size = 0;
  const auto take = [&](char byte) {
    if (size < room.size()) room[size++] = upper_case(byte);
  };
  if (form == Form::quoted_word) {
    read_word(wire, take);
  } else {
    std::ranges::for_each(text.substr(0, room.size()), take);
  }
  return {room.data(), std::find(room.data(), room.data() + size, '\0')};
}

std::optional<Arguments> Arguments::of(Bytes message) {
  const bool is_inline = !message.starts_with('*');
  uint64_t expected = 0;
  if (is_inline) {
    if (message.ends_with('\n')) message.remove_suffix(1);
    if (message.find('\n') != Bytes::npos || message.find('\0') != Bytes::npos) return std::nullopt;
  } else {
    const Header header = read_command_header(message);
    if (header.found != Found::frame) return std::nullopt;
    message.remove_prefix(header.size);
    expected = header.elements;
  }
  const Arguments all(message, is_inline);
  Arguments walk = all;
  uint64_t count = 0;
  while (walk.next()) ++count;
  return walk.rest_.empty() && (is_inline || count == expected) ? std::optional(all) : std::nullopt;
}

Arguments Arguments::of_frame(Bytes frame) {
  if (!frame.starts_with('*')) return {frame, true};
  return {frame.substr(frame.find('\n') + 1), false};
}

size_t Arguments::count() const {
  size_t count = 0;
  for (Arguments rest = *this; rest.next();) ++count;
  return count;
}

std::optional<Argument> Arguments::next() { return is_inline_ ? next_word() : next_bulk(); }

std::optional<Argument> Arguments::after(size_t count) {
  for (; count > 0; --count) next();
  return next();
}

std::optional<Argument> Arguments::next_bulk() {
  const Header header = read_argument_header(rest_);
  if (header.found != Found::frame || header.size + header.bytes > rest_.size()) return std::nullopt;
  const Bytes wire = rest_.substr(0, header.size + header.bytes);
  if (!wire.ends_with("\r\n")) return std::nullopt;
  rest_.remove_prefix(wire.size());
  return Argument{wire, wire.substr(header.size, header.bytes - 2)};
}

std::optional<Argument> Arguments::next_word() {
  rest_.remove_prefix(std::min(rest_.find_first_not_of(kInlineSpace), rest_.size()));
  const size_t size = rest_.empty() ? Bytes::npos : read_word(rest_, [](char) {});
  if (size == Bytes::npos) return std::nullopt;
  const Bytes wire = rest_.substr(0, size);
  rest_.remove_prefix(size);
  const bool is_quoted = wire.ends_with('"') || wire.ends_with('\'');
  return Argument{wire, wire, is_quoted ? Argument::Form::quoted_word : Argument::Form::word};
}

void append_bulk(Bytes value, std::string& out) {
  fmt::format_to(std::back_inserter(out), "${}\r\n", value.size());
  out.append(value).append("\r\n");
}

void append_command(std::span<const Bytes> arguments, std::string& out) {
  fmt::format_to(std::back_inserter(out), "*{}\r\n", arguments.size());
  for (const Bytes argument : arguments) append_bulk(argument, out);
}

void append_command(Arguments arguments, std::string& out) {
  fmt::format_to(std::back_inserter(out), "*{}\r\n", arguments.count());
  std::string scratch;
  while (const std::optional<Argument> argument = arguments.next()) append_bulk(argument->value(scratch), out);
}

void replace_argument(Bytes message, const Argument& old, Bytes value, std::string& out) {
  out.append(message.begin(), old.wire.begin());
  if (old.form == Argument::Form::bulk) {
    append_bulk(value, out);
  } else {
    out += '"';
    for (const char byte : value) {
      if (static_cast<uint8_t>(byte) >= ' ' && byte != '"' && byte != '\\') {
        out += byte;
      } else {
        fmt::format_to(std::back_inserter(out), "\\x{:02x}", static_cast<uint8_t>(byte));
      }
    }
    out += '"';
  }
  out.append(old.wire.end(), message.end());
}

}  // namespace culvert::redis
