#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "tests/unit/protocol/field_probe.h"

// Framings, with their results as text.
namespace culvert::probe {

using Strings = std::vector<std::string>;

class Framer {
 public:
  Framer(const std::string& protocol, Direction direction, size_t max_length = kMiB)
      : framing_(make_framing({ProtocolSpec{protocol}, max_length}, direction)) {}

  // The messages, "skipped" for each oversized frame, and the cause if it ends badly, however the input is split.
  Strings cut(Bytes input) const {
    Strings whole = cut(input, input.size(), input.size());
    EXPECT_EQ(cut(input, 1, 1), whole);
    for (size_t first = 1; first < input.size(); ++first) EXPECT_EQ(cut(input, first, input.size()), whole) << first;
    return whole;
  }

  // The input arrives as `first` bytes, and then `step` at a time.
  Strings cut(Bytes input, size_t first, size_t step) const {
    Strings found;
    ScanState state;
    size_t consumed = 0;
    for (size_t arrived = first;; arrived += step) {
      Bytes rest = input.substr(0, arrived).substr(consumed);
      const size_t size = rest.size();
      if (!drain(rest, state, found)) return found;
      consumed += size - rest.size();
      if (arrived >= input.size()) break;
    }
    if (consumed < input.size() || state.skipping()) found.emplace_back("incomplete");
    return found;
  }

  std::string write(Bytes message) const {
    FrameWriter out;
    out.reset({0, kMiB});
    const Frame frame{message, message};
    const Refusal refusal = framing_->encode({&frame, 1}, out).refusal;
    return std::string(refusal == Refusal::none ? out.wire() : describe(refusal));
  }

 private:
  bool drain(Bytes& rest, ScanState& state, Strings& found) const {
    while (!rest.empty()) {
      if (state.skip_to_end) {
        rest.remove_prefix(framing_->skip(rest, state));
      } else if (state.skip_bytes > 0) {
        const size_t size = std::min<uint64_t>(state.skip_bytes, rest.size());
        rest.remove_prefix(size);
        state.skip_bytes -= size;
      }
      if (state.skipping()) break;
      Frame frame;
      const Cuts cuts = framing_->cut(rest, state, {&frame, 1});
      if (cuts.count > 0) found.emplace_back(frame.message);
      rest.remove_prefix(cuts.consumed);
      if (cuts.stop == Found::incomplete) break;
      if (cuts.stop == Found::malformed) {
        found.push_back(framing_->explain(rest, cuts.stop));
        return false;
      }
      if (cuts.stop == Found::stray) rest.remove_prefix(cuts.stop_size);
      if (cuts.stop == Found::oversized || cuts.stop == Found::damaged) {
        found.push_back(cuts.stop == Found::damaged ? framing_->explain(rest, cuts.stop) : "skipped");
        state.skip_bytes = cuts.stop_size;
        state.skip_to_end = cuts.stop_size == 0;
      }
    }
    return true;
  }

  std::unique_ptr<const Framing> framing_;
};

}  // namespace culvert::probe
