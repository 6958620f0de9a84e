#include "core/pipeline/default_replies.h"

#include <stdexcept>

namespace culvert {

PipelineSpec default_replies(const PipelineSpec& requests, bool merged) {
  if (!requests.decode) return {};
  if (!requests.encode) {
    return merged || requests.decode->echoes_keep_alives() ? PipelineSpec{.decode = requests.decode} : PipelineSpec{};
  }
  if (std::holds_alternative<RawSpec>(requests.encode->format)) {
    throw std::invalid_argument(
        "raw does not say where a reply ends, so this needs a reply_pipeline; \"reply_pipeline: []\" relays bytes");
  }
  for (const FramingSpec* framing : {&*requests.decode, &*requests.encode}) {
    const auto* field = std::get_if<LengthFieldSpec>(&framing->format);
    if (field == nullptr || field->reversible()) continue;
    throw std::invalid_argument(
        "strip removes something other than just the length field, which cannot be undone for replies, so this needs "
        "a reply_pipeline; \"reply_pipeline: []\" relays bytes");
  }
  return {.decode = requests.encode, .encode = requests.decode};
}

}  // namespace culvert
