#include "core/protocol/fix/framing.h"

#include <charconv>

#include "core/framing/format.h"
#include "core/protocol/fix/message.h"

namespace culvert::fix {
namespace {

constexpr size_t kTrailerSize = 7;  // 10=NNN and an SOH

// What the first two fields say.
struct Head {
  Found found = Found::incomplete;
  Bytes fault{};
  uint64_t length = 0;
  size_t size = 0;

  uint64_t frame_size() const { return size + length + kTrailerSize; }
};

bool may_start_with(Bytes input, Bytes start) { return start.starts_with(input.substr(0, start.size())); }

Head read_head(Bytes input) {
  constexpr Head kBadStart{Found::malformed, "a FIX frame must begin with 8=FIX and its version"};
  constexpr Head kBadLength{Found::malformed, "the second field of a FIX frame must be 9, BodyLength, with a number"};
  if (!may_start_with(input, "8=FIX")) return kBadStart;
  const size_t version_end = input.substr(0, kLongestVersion + 3).find(kSoh);
  if (version_end == Bytes::npos) return input.size() < kLongestVersion + 3 ? Head{} : kBadStart;
  if (!may_start_with(input.substr(version_end + 1), "9=")) return kBadLength;
  const size_t first_digit = version_end + 3;
  uint64_t length = 0;
  for (size_t at = first_digit; at < input.size(); ++at) {
    if (input[at] == kSoh && at > first_digit) return {.found = Found::frame, .length = length, .size = at + 1};
    if (input[at] < '0' || input[at] > '9' || at == first_digit + kMostLengthDigits) return kBadLength;
    length = length * 10 + static_cast<uint64_t>(input[at] - '0');
  }
  return {};
}

// Nothing, unless the frame ends with a CheckSum field.
std::optional<unsigned> stated_sum(Bytes frame) {
  const Bytes tail = frame.substr(frame.size() - kTrailerSize - 1);
  if (tail.front() != kSoh || tail.substr(1, 3) != "10=" || tail.back() != kSoh) return std::nullopt;
  unsigned sum = 0;
  return std::from_chars(&tail[4], &tail.back(), sum).ptr == &tail.back() ? std::optional(sum) : std::nullopt;
}

unsigned true_sum(Bytes frame) { return sum_of(frame.substr(0, frame.size() - kTrailerSize)); }

bool is_whole_frame(Bytes message) {
  const Head head = read_head(message);
  return head.found == Found::frame && head.frame_size() == message.size() && stated_sum(message) == true_sum(message);
}

class FixFormat : public FrameFormat {
 public:
  using FrameFormat::FrameFormat;

  static FramingTraits traits() { return {.shortest_frame = Bytes("8=FIX|9=0|").size() + kTrailerSize}; }

  Cut next(Bytes input, ScanState& /*state*/) const {
    // Logs, which people replay, have a message on each line.
    if (input[0] == '\r' || input[0] == '\n') return {Found::filler, 1};
    const Head head = read_head(input);
    if (head.found != Found::frame) return {head.found};
    const Cut cut = declared(input, {Found::frame, head.frame_size()});
    if (cut.found != Found::frame) return cut;
    const Bytes frame = input.substr(0, cut.size);
    const std::optional<unsigned> stated = stated_sum(frame);
    if (!stated) return {Found::malformed};
    return *stated == true_sum(frame) ? cut : Cut{Found::damaged, cut.size};
  }

  std::string explain(Bytes input, Found problem) const {
    const Head head = read_head(input);
    if (head.found == Found::malformed) return std::string(head.fault);
    if (head.found == Found::incomplete) return FrameFormat::explain(input, problem);
    if (problem <= Found::oversized) return explain_declared(input, problem, head.length, head.frame_size());
    const Bytes frame = input.substr(0, head.frame_size());
    const std::optional<unsigned> stated = stated_sum(frame);
    if (!stated)
      return fmt::format("BodyLength is {}, but no CheckSum of three digits follows so many bytes", head.length);
    return fmt::format("CheckSum is {:03}, but the frame's bytes make {:03}", *stated, true_sum(frame));
  }

  static Refusal write(Bytes message, FrameWriter& out) {
    // What next() takes must go on, even with a private data field, which BodyReader cannot pass.
    if (is_whole_frame(message)) {
      out.append(message);
      return Refusal::none;
    }
    const std::optional<Parts> parts = parts_of(message);
    if (!parts) return Refusal::not_fix;
    for (BodyReader reader(parts->body); !reader.at_end();) {
      if (!reader.next()) return Refusal::not_fix;
    }
    seal(*parts, {parts->body}, out);
    return Refusal::none;
  }
};

}  // namespace

std::unique_ptr<const Framing> make_framing(size_t max_length) { return framing_of<FixFormat>(max_length); }

}  // namespace culvert::fix
