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

FramingPointer make_generic_framing(const FramingSpec::Format& format, size_t max_length) {
  const auto make = [max_length]<class Spec>(const Spec& spec) -> FramingPointer {
    if constexpr (std::is_same_v<Spec, ProtocolSpec>) {
      throw std::invalid_argument(fmt::format("no protocol is named {}", spec.name));
    } else if constexpr (std::is_same_v<Spec, ScriptFunctionSpec>) {
      throw std::invalid_argument("a script is no generic framing");
    } else {
      return make_framing(spec, max_length);
    }
  };
  return std::visit(make, format);
}

}  // namespace culvert
