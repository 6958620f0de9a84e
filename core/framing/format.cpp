#include "core/framing/format.h"

#include <fmt/core.h>

namespace culvert {

std::string FrameFormat::explain(Bytes input, Found problem) const {
  if (problem == Found::oversized) return fmt::format("the frame does not end within max_length ({})", max_length_);
  return fmt::format("the stream ended inside a frame, after {} of its bytes", input.size());
}

std::string FrameFormat::explain_declared(Bytes input, Found problem, uint64_t length, uint64_t size) const {
  if (problem == Found::oversized) {
    return fmt::format("length {} makes a frame of {} bytes, over max_length ({})", length, size, max_length_);
  }
  return fmt::format("length {} makes a frame of {} bytes, but the stream ended after {}", length, size, input.size());
}

std::unique_ptr<const Framing> make_framing(const FramingSpec& spec) {
  return std::visit([&](const auto& format) { return make_framing(format, spec.max_length); }, spec.format);
}

}  // namespace culvert
