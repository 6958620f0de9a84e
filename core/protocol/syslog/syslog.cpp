#include "core/protocol/syslog/syslog.h"

#include <fmt/core.h>

#include <charconv>

#include "core/framing/line.h"
#include "core/protocol/syslog/fields.h"

// A frame is a line, or is counted (RFC 6587).
//
//   |<- message ->| LF or CRLF |          | decimal length | space |<- message ->|

namespace culvert {
namespace {

class SyslogLfFormat : public LineFormat {
 public:
  explicit SyslogLfFormat(size_t max_length) : LineFormat({}, max_length) {}

  Refusal write(Bytes message, FrameWriter& out) const {
    append_line(escape_line_feeds(message, out), out);
    return Refusal::none;
  }

  static Refusal rewrite(const Frame& original, Bytes message, FrameWriter& out) {
    out.append(escape_line_feeds(message, out));
    out.append(ending_of(original));
    return Refusal::none;
  }

 private:
  // Appends the message as far as its last inner LF, in the notation of rsyslog. Returns the rest, less a final LF.
  static Bytes escape_line_feeds(Bytes message, FrameWriter& out) {
    if (message.ends_with('\n')) message.remove_suffix(1);
    for (size_t at = message.find('\n'); at != Bytes::npos; at = message.find('\n')) {
      out.append(message.substr(0, at));
      out.append("#012");
      message.remove_prefix(at + 1);
    }
    return message;
  }
};

class SyslogFormat : public SyslogLfFormat {
 public:
  using SyslogLfFormat::SyslogLfFormat;

  Cut next(Bytes input, ScanState& state) const {
    if (state.within != ScanState::Within::line) {
      // Only a run of digits too long to be a count is worth resuming.
      const Count count = read_count(window(input), state.scanned > kMostDigits ? state.scanned : 0);
      if (count.is_followed_by_space) {
        if (count.digits > kMostDigits) return {Found::malformed};
        state.scanned = 0;
        if (count.value == 0) return {Found::filler, count.frame_size()};
        const Found form = input[0] == '0' ? Found::variant : Found::frame;
        return declared(input, {form, count.frame_size(), count.digits + 1});
      }
      state.scanned = static_cast<uint32_t>(count.digits);
      if (count.digits == window(input).size()) return endless(input);
    }
    Cut line = LineFormat::next(input, state);
    const bool is_whole = line.found <= Found::variant;
    state.within = is_whole ? ScanState::Within::frame : ScanState::Within::line;
    if (is_whole) line.found = line.size == line.after ? Found::filler : Found::variant;
    return line;
  }

  static bool is_last_line(Bytes rest) { return !read_count(rest).is_followed_by_space; }

  std::string explain(Bytes input, Found problem) const {
    if (problem == Found::malformed) return fmt::format("the syslog count has more than {} digits", kMostDigits);
    const Count count = read_count(window(input));
    if (!count.is_followed_by_space) return FrameFormat::explain(input, problem);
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
    if (read_count(message).is_followed_by_space) return Refusal::reads_as_counted;
    return SyslogLfFormat::rewrite(original, message, out);
  }

 private:
  static constexpr size_t kMostDigits = 18;

  struct Count {
    size_t digits = 0;
    uint64_t value = 0;
    bool is_followed_by_space = false;

    uint64_t frame_size() const { return digits + 1 + value; }
  };

  static Count read_count(Bytes input, size_t known_digits = 0) {
    Count count{.digits = known_digits};
    for (; count.digits < input.size(); ++count.digits) {
      const char byte = input[count.digits];
      if (byte < '0' || byte > '9') {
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
