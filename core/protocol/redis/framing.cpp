#include "core/protocol/redis/framing.h"

#include <limits>

#include "core/base/direction.h"
#include "core/framing/format.h"
#include "core/protocol/redis/arguments.h"
#include "core/protocol/redis/resp.h"

// A frame is over when no element is still owed, so one count, in ScanState::depth, serves for any nesting.
// ScanState::scanned is where the next element starts, or how far a line has been searched.
namespace culvert::redis {
namespace {

using Within = ScanState::Within;

constexpr size_t kLongestInlineCommand = 64 * kKiB;  // as in Redis, less the LF
constexpr uint64_t kMostOwed = std::numeric_limits<uint32_t>::max();

struct Scan {
  Found found = Found::incomplete;
  size_t size = 0;
  Bytes fault{};
};

constexpr Scan bad_frame(Bytes fault) { return {.found = Found::malformed, .fault = fault}; }

Scan scan_inline(Bytes input, ScanState& state) {
  const Bytes allowed = input.substr(0, kLongestInlineCommand + 1);
  const size_t end = allowed.find('\n', state.scanned);
  if (end == Bytes::npos) {
    if (allowed.size() > kLongestInlineCommand) return bad_frame("an inline Redis command is over 64KiB");
    state.scanned = static_cast<uint32_t>(allowed.size());
    return {};
  }
  std::optional<Arguments> arguments = Arguments::of(input.substr(0, end + 1));
  if (!arguments) return bad_frame("an inline Redis command has unbalanced quotes, or a NUL");
  return {arguments->next() ? Found::frame : Found::filler, end + 1};
}

// What is owed once this header has been read. A frame's first element is owed without being counted.
uint64_t owed_after(const Header& header, const ScanState& state) {
  return std::max<uint64_t>(state.depth, 1) - 1 + header.elements;
}

template <Direction kDirection>
class RespFormat : public FrameFormat {
 public:
  using FrameFormat::FrameFormat;

  static FramingTraits traits() { return {.shortest_frame = kIsRequest ? 2 : 3}; }

  Cut next(Bytes input, ScanState& state) const {
    const Scan scan = scan_frame(window(input), state, max_length());
    const Cut cut = scan.found == Found::incomplete ? endless(input) : Cut{scan.found, scan.size};
    if (cut.found != Found::incomplete) state = {};
    return cut;
  }

  // Starts again from the frame's first byte. Where the frame stops making sense, it ends with that line.
  static size_t skip(Bytes input, ScanState& state) {
    for (size_t at = 0;;) {
      if (state.skip_bytes == 0 && state.within == Within::frame) {
        if (at == input.size()) return at;
        const bool is_inline = kIsRequest && state.depth == 0 && input[at] != '*';
        const Header header = is_inline ? Header{Found::malformed} : read_header(input.substr(at), state);
        if (header.found == Found::incomplete) return at;
        const bool is_lost = header.found == Found::malformed || owed_after(header, state) > kMostOwed;
        at += is_lost ? 0 : header.size;
        state.skip_bytes = header.bytes;
        state.depth = is_lost ? 0 : static_cast<uint32_t>(owed_after(header, state));
        state.within = is_lost || header.opens_line ? Within::line : Within::frame;
      }
      const size_t passed = std::min<uint64_t>(state.skip_bytes, input.size() - at);
      at += passed;
      state.skip_bytes -= passed;
      if (state.skip_bytes > 0) return at;
      if (state.within == Within::line) {
        const size_t end = input.find('\n', at);
        if (end == Bytes::npos) return input.size();
        at = end + 1;
        state.within = Within::frame;
      }
      if (state.depth == 0) {
        state = {};
        return at;
      }
    }
  }

  std::string explain(Bytes input, Found problem) const {
    if (problem != Found::malformed) return FrameFormat::explain(input, problem);
    ScanState fresh;
    return std::string(scan_frame(window(input), fresh, max_length()).fault);
  }

  static Refusal write(Bytes message, FrameWriter& out) {
    // The frame may end with the message, or with a CRLF that is tried in the writer's slack.
    char* const frame = out.extend(message.size());
    Bytes("\r\n").copy(frame + message.copy(frame, message.size()), 2);
    ScanState fresh;
    const Scan scan = scan_frame({frame, message.size() + 2}, fresh, kImpossibleLength);
    const bool is_one = scan.found <= Found::filler && (scan.size == message.size() || scan.size == message.size() + 2);
    if (!is_one) return kIsRequest ? Refusal::not_redis_command : Refusal::not_redis_reply;
    if (scan.size > message.size()) out.append("\r\n");
    return scan.found == Found::filler ? Refusal::empty : Refusal::none;
  }

 private:
  static constexpr bool kIsRequest = kDirection == Direction::request;

  static Header read_header(Bytes input, const ScanState& state) {
    if (!kIsRequest) return read_reply_header(input);
    return state.depth == 0 ? read_command_header(input) : read_argument_header(input);
  }

  static Scan scan_frame(Bytes input, ScanState& state, uint64_t longest) {
    if (kIsRequest && !input.starts_with('*')) return scan_inline(input, state);
    if (state.scanned > input.size()) state = {};  // a hand-over record could say so
    do {
      if (state.within != Within::line) {
        const Header header = read_header(input.substr(state.scanned), state);
        if (header.found != Found::frame) return {.found = header.found, .fault = header.fault};
        // A server does not answer an empty command.
        if (kIsRequest && state.depth == 0 && header.elements == 0) return {Found::filler, header.size};
        const uint64_t end = state.scanned + header.size + header.bytes;
        const uint64_t owed = owed_after(header, state);
        if (end + owed > longest || owed > kMostOwed) return {Found::oversized};
        if (end > input.size()) return {};
        if (header.bytes > 0 && input.substr(end - 2, 2) != "\r\n") {
          return bad_frame("a Redis string does not end with CRLF where its length says");
        }
        state.scanned = static_cast<uint32_t>(end);
        state.depth = static_cast<uint32_t>(owed);
        if (!header.opens_line) continue;
        state.within = Within::line;
      }
      const auto is_line_end = [](char byte) { return byte == '\r' || byte == '\n'; };
      const Bytes ending(std::find_if(input.begin() + state.scanned, input.end(), is_line_end), input.end());
      state.scanned = static_cast<uint32_t>(input.size() - ending.size());
      if (ending.empty() || ending == "\r") return {};
      if (!ending.starts_with("\r\n")) return bad_frame("a line of a Redis reply does not end with CRLF");
      state.scanned += 2;
      state.within = Within::frame;
    } while (state.depth > 0);
    return {Found::frame, state.scanned};
  }
};

}  // namespace

std::unique_ptr<const Framing> make_request_framing(size_t max_length) {
  return framing_of<RespFormat<Direction::request>>(max_length);
}

std::unique_ptr<const Framing> make_reply_framing(size_t max_length) {
  return framing_of<RespFormat<Direction::reply>>(max_length);
}

}  // namespace culvert::redis
