#include "core/protocol/syslog/syslog.h"

#include <fmt/core.h>

#include <charconv>

#include "core/framing/line.h"
#include "core/framing/search.h"
#include "core/protocol/syslog/fields.h"

// A frame is a line, or is counted (RFC 6587).
//
//   |<- message ->| LF, CRLF or NUL |          | decimal length | space |<- message ->|

namespace culvert {
namespace {

// user.notice, which RFC 3164 has a relay give to a message that comes with no priority.
constexpr Bytes kDefaultPriority = "<13>";

class SyslogLfFormat : public LineFormat {
 public:
  explicit SyslogLfFormat(size_t max_length) : LineFormat({}, max_length) {}

  static FramingTraits traits() { return {.digit_guard = kDefaultPriority, .encodes_lines = true}; }

  Cut next(Bytes input, ScanState& state) const {
    Cut line = cut_at(find_end(window(input), state.scanned), input, state);
    if (line.found <= Found::variant && (input[line.size - 1] == '\0' || is_decimal(input[0]))) {
      line.found = Found::irregular;
    }
    return line;
  }

  static size_t skip(Bytes input, ScanState& state) { return skip_to(find_end(input, state.scanned), input, state); }

  Refusal write(Bytes message, FrameWriter& out) const {
    append_line(escape_line_ends(message, out), out);
    return Refusal::none;
  }

  static Refusal rewrite(const Frame& original, Bytes message, FrameWriter& out) {
    const Bytes ending = ending_of(original);
    out.append(escape_line_ends(message, out));
    out.append(ending.empty() ? "" : ending.size() == 2 ? "\r\n" : "\n");
    return Refusal::none;
  }

 protected:
  static bool is_decimal(char byte) { return byte >= '0' && byte <= '9'; }

 private:
  static size_t find_end(Bytes text, size_t from = 0) { return find_either(text, '\n', '\0', from); }

  // Appends the message as far as its last inner line end, in the notation of rsyslog. Returns the rest, less a final
  // one.
  static Bytes escape_line_ends(Bytes message, FrameWriter& out) {
    if (message.ends_with('\n') || message.ends_with('\0')) message.remove_suffix(1);
    for (size_t at = find_end(message); at != Bytes::npos; at = find_end(message)) {
      out.append(message.substr(0, at));
      out.append(message[at] == '\n' ? "#012" : "#000");
      message.remove_prefix(at + 1);
    }
    return message;
  }
};

class SyslogFormat : public SyslogLfFormat {
 public:
  using SyslogLfFormat::SyslogLfFormat;

  static FramingTraits traits() { return {.digit_guard = kDefaultPriority}; }

  Cut next(Bytes input, ScanState& state) const {
    if (state.within != ScanState::Within::line && is_decimal(input[0])) {
      // Only a run of digits too long to be a count is worth resuming.
      const Count count = read_count(window(input), state.scanned > kMostDigits ? state.scanned : 0);
      if (count.holds(input, state.history)) return next_counted(input, count, state);
      state.scanned = static_cast<uint32_t>(count.digits);
      if (count.digits + (count.is_followed_by_space ? 1 : 0) == input.size()) return endless(input);
    }
    Cut line = SyslogLfFormat::next(input, state);
    const bool is_whole = line.found <= Found::irregular;
    state.within = is_whole ? ScanState::Within::frame : ScanState::Within::line;
    // Senders of counted frames may put line ends between them.
    if (is_whole && line.size == line.after) return {Found::filler, line.size};
    if (line.found != Found::incomplete) state.history = History::lines;
    if (line.found == Found::frame) line.found = Found::variant;
    return line;
  }

  static bool is_last_line(Bytes rest, const ScanState& state) { return !read_count(rest).holds(rest, state.history); }

  std::string explain(Bytes input, Found problem) const {
    if (problem == Found::malformed) return fmt::format("the syslog count has more than {} digits", kMostDigits);
    const Count count = read_count(window(input));
    const bool is_counted = problem == Found::oversized
                                ? count.is_followed_by_space && count.frame_size() > max_length()
                                : count.holds(input);
    if (!is_counted) return FrameFormat::explain(input, problem);
    return explain_declared(input, problem, count.value, count.frame_size());
  }

  static Refusal write(Bytes message, FrameWriter& out) {
    // RFC 6587 has no count of 0. After one, rsyslog reads all up to the next LF as one message.
    if (message.empty()) return Refusal::empty;
    size_t digits = 1;
    for (size_t bound = 10; bound <= message.size(); bound *= 10) ++digits;
    char* const frame = out.extend(digits + 1 + message.size());
    std::to_chars(frame, frame + digits, message.size());
    frame[digits] = ' ';
    message.copy(frame + digits + 1, message.size());
    return Refusal::none;
  }

  static Refusal rewrite(const Frame& original, Bytes message, FrameWriter& out) {
    if (original.message.data() != original.wire.data()) return write(message, out);
    // Other readers take any number for a count, so only the sender may put one there.
    const Count count = read_count(message);
    if (count.holds(message) || (count.is_followed_by_space && !read_count(original.message).is_followed_by_space)) {
      return Refusal::reads_as_counted;
    }
    return SyslogLfFormat::rewrite(original, message, out);
  }

 private:
  static constexpr size_t kMostDigits = 18;

  struct Count {
    size_t digits = 0;
    uint64_t value = 0;
    bool is_followed_by_space = false;

    uint64_t frame_size() const { return digits + 1 + value; }
    // A message that has a line end in it can go on with any number, but hardly with a number and then a priority.
    bool holds(Bytes input, History history = History::none) const {
      return is_followed_by_space && (history == History::counted || input.substr(digits + 1).starts_with('<'));
    }
  };

  Cut next_counted(Bytes input, const Count& count, ScanState& state) const {
    if (count.digits > kMostDigits) return {Found::malformed};
    state.scanned = 0;
    if (count.value == 0) return {Found::filler, count.frame_size()};
    if (state.history == History::none) state.history = History::counted;
    return declared(input, {input[0] == '0' ? Found::variant : Found::frame, count.frame_size(), count.digits + 1});
  }

  static Count read_count(Bytes input, size_t known_digits = 0) {
    Count count{.digits = known_digits};
    for (; count.digits < input.size(); ++count.digits) {
      const char byte = input[count.digits];
      if (!is_decimal(byte)) {
        count.is_followed_by_space = byte == ' ' && count.digits > 0;
        break;
      }
      count.value = count.value * 10 + static_cast<uint64_t>(byte - '0');
    }
    return count;
  }
};

Expectation syslog_expects(Bytes /*request*/) { return Expectation::no_reply; }

}  // namespace

Protocol syslog_protocol() {
  return {.name = "syslog",
          .description = "RFC 6587: reads both forms, and writes the counted one.",
          .framing = framing_of<SyslogFormat>,
          .is_one_way = true,
          .field_prefix = "syslog",
          .field_names = kSyslogFieldNames,
          .field = syslog_field,
          .expects = syslog_expects};
}

Protocol syslog_lf_protocol() {
  return {.name = "syslog_lf",
          .description = "Syslog with one message on each line.",
          .framing = framing_of<SyslogLfFormat>,
          .is_one_way = true,
          .expects = syslog_expects};
}

}  // namespace culvert
