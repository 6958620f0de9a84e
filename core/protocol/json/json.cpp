#include "core/protocol/json/json.h"

#include <array>
#include <bit>

#include "core/framing/format.h"
#include "core/framing/search.h"
#include "core/protocol/json/fields.h"
#include "core/protocol/json/text.h"

// A frame ends where its first bracket closes. A line end inside a string shows that it was cut short. Nothing else
// about the JSON is checked.
namespace culvert {
namespace {

constexpr size_t kJsonBlock = 64;
constexpr Bytes kByteOrderMark = "\xef\xbb\xbf";

// Where the bytes that matter are in a block, one bit for each byte.
struct JsonMarks {
  uint64_t quotes = 0;
  uint64_t backslashes = 0;
  uint64_t brackets = 0;
  uint64_t line_ends = 0;
};

JsonMarks marks_of(const char* block) {
  JsonMarks marks;
#pragma GCC unroll 4
  for (size_t at = 0; at < kJsonBlock; at += sizeof(ByteVector)) {
    const ByteVector bytes = load_vector(block + at);
    const ByteVector curled = bytes | 0x20;  // makes [ and ] into { and }
    marks.quotes |= uint64_t{bits_of(bytes == '"')} << at;
    marks.backslashes |= uint64_t{bits_of(bytes == '\\')} << at;
    marks.brackets |= uint64_t{bits_of((curled == '{') | (curled == '}'))} << at;
    marks.line_ends |= uint64_t{bits_of(bytes == '\n')} << at;
  }
  return marks;
}

// Each bit becomes the parity of the bits up to it, which for quotes marks the insides of strings.
uint64_t running_parity(uint64_t bits) {
#pragma GCC unroll 6
  for (size_t shift = 1; shift < kJsonBlock; shift *= 2) bits ^= bits << shift;
  return bits;
}

// Goes on from state.scanned. Returns the size of the value, or as far as a line end that damages it, and starts the
// state afresh; or else npos, with the state brought to the end of the text.
size_t find_json_end(Bytes text, ScanState& state) {
  using Within = ScanState::Within;
  bool in_string = state.within == Within::string || state.within == Within::escape;
  bool in_escape = state.within == Within::escape || state.within == Within::stray_escape;
  uint32_t depth = state.depth;
  for (size_t at = state.scanned; at < text.size(); at += kJsonBlock) {
    const size_t size = std::min(kJsonBlock, text.size() - at);
    const char* block = text.data() + at;
    std::array<char, kJsonBlock> padded;
    if (size < kJsonBlock) {
      padded.fill(' ');
      block = static_cast<const char*>(std::memcpy(padded.data(), block, size));
    }
    const JsonMarks marks = marks_of(block);

    uint64_t escaped = in_escape ? 1 : 0;
    uint64_t escape = 0;
    for (uint64_t left = marks.backslashes & ~escaped; left != 0; left &= ~(escape | escaped)) {
      escape = left & -left;
      escaped |= escape << 1;
    }
    in_escape = escape >> (size - 1) != 0;
    const uint64_t strings = running_parity(marks.quotes & ~escaped) ^ (in_string ? ~uint64_t{0} : 0);
    in_string = strings >> (kJsonBlock - 1) != 0;

    for (uint64_t left = (marks.brackets & ~strings) | (marks.line_ends & strings); left != 0; left &= left - 1) {
      const auto index = static_cast<size_t>(std::countr_zero(left));
      if (block[index] == '\n') [[unlikely]] {
        state = {.history = History::damaged};
        return at + index + 1;
      }
      depth += (block[index] | 0x20) == '{' ? 1 : -1;
      if (depth == 0) {
        state = {};
        return at + index + 1;
      }
    }
  }
  state.scanned = static_cast<uint32_t>(text.size());
  state.depth = depth;
  if (in_string) {
    state.within = in_escape ? Within::escape : Within::string;
  } else {
    state.within = in_escape ? Within::stray_escape : Within::frame;
  }
  return Bytes::npos;
}

bool opens_json(char byte) { return byte == '{' || byte == '['; }

size_t leading_json_space(Bytes text) {
  const auto is_space = [](char byte) { return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t'; };
  return static_cast<size_t>(std::find_if_not(text.begin(), text.end(), is_space) - text.begin());
}

class JsonFormat : public FrameFormat {
 public:
  using FrameFormat::FrameFormat;

  static FramingTraits traits() { return {.shortest_frame = 2, .line_end_is_filler = true}; }

  Cut next(Bytes input, ScanState& state) const {
    if (state.within == ScanState::Within::line) return rest_of_line(input, state);
    if (!opens_json(input[0])) {
      if (const size_t space = leading_json_space(input); space > 0) return {Found::filler, space};
      if (input.starts_with(kByteOrderMark)) return {Found::filler, kByteOrderMark.size()};
      if (kByteOrderMark.starts_with(input)) return {Found::incomplete};
      return state.history == History::damaged ? rest_of_line(input, state) : Cut{Found::malformed};
    }
    const size_t size = find_json_end(window(input), state);
    if (size == Bytes::npos) return endless(input);
    if (state.history == History::damaged) return {Found::damaged, size};
    // Every value leaves with an LF. Taking the one that is there saves a copy.
    if (size < input.size() && input[size] == '\n') return {Found::frame, size + 1, 0, 1};
    return {Found::unended, size};
  }

  static size_t skip(Bytes input, ScanState& state) {
    const size_t size = find_json_end(input, state);
    state.scanned = 0;
    return std::min(size, input.size());
  }

  std::string explain(Bytes input, Found problem) const {
    if (problem == Found::malformed) return "a JSON frame must be an object or an array";
    if (problem == Found::damaged) return "a JSON string has a line end in it, so its line may have been cut short";
    return FrameFormat::explain(input, problem);
  }

  static Refusal write(Bytes message, FrameWriter& out) {
    if (!is_one_value(message)) return Refusal::not_json;
    char* const frame = out.extend(message.size() + 1);
    frame[message.copy(frame, message.size())] = '\n';
    return Refusal::none;
  }

  static Refusal rewrite(const Frame& original, Bytes message, FrameWriter& out) {
    if (!is_one_value(message)) return Refusal::not_json;
    out.append(message);
    out.append(original.wire.substr(original.message.size()));
    return Refusal::none;
  }

 private:
  // The damaged string may go on over more lines. The LF is a piece of its own, since a piece may be cut twice.
  static Cut rest_of_line(Bytes input, ScanState& state) {
    state.within = input[0] == '\n' ? ScanState::Within::frame : ScanState::Within::line;
    return {Found::filler, std::clamp<size_t>(input.find('\n'), 1, input.size())};
  }

  static bool is_one_value(Bytes message) {
    message.remove_prefix(leading_json_space(message));
    if (message.empty() || !opens_json(message[0])) return false;
    ScanState state;
    const size_t size = find_json_end(message, state);
    return size != Bytes::npos && state.history != History::damaged &&
           size + leading_json_space(message.substr(size)) == message.size();
  }
};

// A bracket and then a quote, perhaps after a mark such as @cee:.
bool starts_like_json(Bytes start) {
  const size_t quote = start.find('"');
  if (quote == Bytes::npos) return false;
  const size_t before = start.substr(0, quote).find_last_not_of(" \t\r\n");
  return before != Bytes::npos && opens_json(start[before]);
}

}  // namespace

Protocol json_protocol() {
  return {.name = "json",
          .description = "Each frame is a JSON object or array.",
          .framing = framing_of<JsonFormat>,
          .field_prefix = "json",
          .field_names = kJsonFieldNames,
          .field = json_field,
          .escape = escape_for_json,
          .message_type = FieldValue::Type::json,
          .looks_like = starts_like_json};
}

}  // namespace culvert
