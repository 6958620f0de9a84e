#pragma once

#include <array>
#include <optional>
#include <string>

#include "core/protocol/field.h"

// A message is segments, each on a line. The first declares the separators, which are usually these:
//
//   MSH|^~\&|field|repetition~repetition|component^component|subcomponent&subcomponent
namespace culvert::hl7 {

// A message's special characters. The first four are its separators, from the highest level down.
enum Mark : uint8_t { kField, kRepetition, kComponent, kSubcomponent, kEscape, kTruncation, kMarkCount };

// Stands for a mark that a message does not declare, since no segment holds it.
inline constexpr char kUndeclared = '\r';

using Marks = std::array<char, kMarkCount>;
inline constexpr Marks kUsualMarks{'|', '~', '^', '&', '\\', kUndeclared};

// Nothing, unless the message starts with a header that declares them properly.
std::optional<Marks> marks_of(Bytes message);

// Whether this segment's first two fields are the marks: that of a message, a batch or a file.
inline bool is_header(Bytes name) { return name == "MSH" || name == "BHS" || name == "FHS"; }

// The first segment of this name, without its ending. Empty if there is none.
Bytes find_segment(Bytes message, Bytes name, const Marks& marks);

struct Piece {
  Bytes bytes;         // if it is not there: empty, at the end of the text
  size_t lacking = 0;  // the separators that would have to come before it
};

// Counts from 0.
Piece piece_of(Bytes text, char separator, size_t index);

// Escapes that stand for no bytes, such as those for formatting, stay as they are.
void unescape(Bytes text, const Marks& marks, std::string& out);

void escape_text(Bytes text, const Marks& marks, std::string& out);

// Text is escaped. A value that has a structure, in the marks `from`, keeps its separators from `highest` down.
void escape_value(FieldValue value, const Marks& from, const Marks& to, Mark highest, std::string& out);

}  // namespace culvert::hl7
