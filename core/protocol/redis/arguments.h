#pragma once

#include <optional>
#include <span>
#include <string>

#include "core/base/bytes.h"

namespace culvert::redis {

// A command's name, or one of its arguments.
struct Argument {
  enum class Form : uint8_t { bulk, word, quoted_word };

  Bytes wire;  // with its length or its quotes
  Bytes text;  // the value, unless it is quoted
  Form form = Form::bulk;

  // Borrowed from the message, or from `scratch`.
  Bytes value(std::string& scratch) const;
  // Writes as much of the value as fits, in upper case, and returns that. Redis compares names and options as C
  // strings, so that it may run FLUSHALL\0x: this too stops at a NUL.
  Bytes keyword(MutableBytes room) const;
};

// Takes the arguments of a command in turn, starting with its name.
class Arguments {
 public:
  // Nothing, unless the message is exactly one command, or an empty one. An inline command may lack its line end.
  static std::optional<Arguments> of(Bytes message);
  // The same for a frame that the framing has found whole, which is not checked again.
  static Arguments of_frame(Bytes frame);

  bool is_inline() const { return is_inline_; }
  size_t count() const;  // of those that are left
  std::optional<Argument> next();
  // The one after `count` others.
  std::optional<Argument> after(size_t count);

 private:
  Arguments(Bytes rest, bool is_inline) : rest_(rest), is_inline_(is_inline) {}

  std::optional<Argument> next_bulk();
  std::optional<Argument> next_word();

  Bytes rest_;
  bool is_inline_;
};

// These append a part of a command, and a whole one.
void append_bulk(Bytes value, std::string& out);
void append_command(std::span<const Bytes> arguments, std::string& out);
void append_command(Arguments arguments, std::string& out);

// Appends the message with a new value for `old`, which is one of its arguments.
void replace_argument(Bytes message, const Argument& old, Bytes value, std::string& out);

constexpr char upper_case(char byte) { return byte >= 'a' && byte <= 'z' ? static_cast<char>(byte - 'a' + 'A') : byte; }

}  // namespace culvert::redis
