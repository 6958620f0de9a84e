#include <array>

#include "core/pipeline/pipeline.h"

namespace culvert {

MessageKey::MessageKey(const MessageKeySpec& spec) : regex_(spec.regex), offset_(spec.offset), bytes_(spec.bytes) {}

Bytes MessageKey::find_in(Bytes message) const {
  if (!regex_) return message.substr(std::min(offset_, message.size()), bytes_);
  std::array<Bytes, 2> storage;
  const std::span groups(storage.data(), regex_->groups() > 0 ? 2 : 1);
  return regex_->find(message, 0, groups) ? groups.back() : Bytes();
}

}  // namespace culvert
