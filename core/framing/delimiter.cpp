#include <fmt/core.h>

#include <utility>

#include "core/framing/format.h"
#include "core/framing/search.h"

//   | start |<- message ->| end |
namespace culvert {
namespace {

class DelimiterFormat : public FrameFormat {
 public:
  DelimiterFormat(DelimiterSpec spec, size_t max_length) : FrameFormat(max_length), spec_(std::move(spec)) {}

  FramingTraits traits() const { return {.shortest_frame = spec_.start.size() + spec_.end.size()}; }

  Cut next(Bytes input, ScanState& state) const {
    const Bytes start = spec_.start;
    for (size_t at = 0; at < start.size(); ++at) {
      if (at == input.size()) return {Found::incomplete};
      if (input[at] != start[at]) return stray(input, state);
    }
    state.stray = 0;
    const size_t from = std::max<size_t>(state.scanned, start.size());
    const size_t end = find_bytes(window(input), spec_.end, from);
    if (end == Bytes::npos) {
      state.scanned = static_cast<uint32_t>(resume_point(window(input), from));
      return endless(input);
    }
    state.scanned = 0;
    return {Found::frame, end + spec_.end.size(), start.size(), spec_.end.size()};
  }

  size_t skip(Bytes input, ScanState& state) const {
    const size_t from = std::min<size_t>(std::exchange(state.scanned, 0), input.size());
    const size_t end = find_bytes(input, spec_.end, from);
    if (end == Bytes::npos) return resume_point(input, from);
    state = {};
    return end + spec_.end.size();
  }

  std::string explain(Bytes input, Found problem) const {
    if (problem != Found::malformed) return FrameFormat::explain(input, problem);
    return fmt::format("no start delimiter came within max_length ({})", max_length());
  }

  Refusal write(Bytes message, FrameWriter& out) const {
    const Bytes end = spec_.end;
    char* const frame = out.extend(spec_.start.size() + message.size() + end.size());
    char* const body = frame + spec_.start.copy(frame, spec_.start.size());
    message.copy(body, message.size());
    end.copy(body + message.size(), end.size());
    if (find_bytes(message, end) != Bytes::npos) return Refusal::holds_delimiter;
    // The message's last bytes and the delimiter's first can also spell the delimiter.
    for (size_t inside = std::min(end.size() - 1, message.size()); inside > 0; --inside) {
      const char* const seam = body + message.size() - inside;
      if (*seam == end[0] && Bytes(seam, end.size()) == end) return Refusal::holds_delimiter;
    }
    return Refusal::none;
  }

 private:
  // The bytes up to the next that could begin a frame.
  Cut stray(Bytes input, const ScanState& state) const {
    if (state.stray >= max_length()) return {Found::malformed};
    const Bytes allowed = input.substr(0, max_length() - state.stray);
    return {Found::stray, std::min(allowed.find(spec_.start[0], 1), allowed.size())};
  }

  // The first place in `searched` where a delimiter that is still arriving could begin.
  size_t resume_point(Bytes searched, size_t from) const {
    return std::max(from, searched.size() - std::min(searched.size(), spec_.end.size() - 1));
  }

  DelimiterSpec spec_;
};

}  // namespace

FramingPointer make_framing(const DelimiterSpec& spec, size_t max_length) {
  return std::make_unique<FramingOf<DelimiterFormat>>(spec, max_length);
}

}  // namespace culvert
