#include "core/protocol/fix/message.h"

#include <charconv>
#include <numeric>

namespace culvert::fix {
namespace {

// Takes a field off the text, if it starts with this one, and returns its value.
Bytes take_value(Bytes& text, Bytes start) {
  const size_t end = text.starts_with(start) ? text.find(kSoh) : Bytes::npos;
  if (end == Bytes::npos) return {};
  const Bytes value = text.substr(start.size(), end - start.size());
  text.remove_prefix(end + 1);
  return value;
}

}  // namespace

bool is_version(Bytes value) {
  return value.starts_with("FIX") && value.size() <= kLongestVersion && value.find(kSoh) == Bytes::npos;
}

uint8_t sum_of(Bytes bytes) {
  return std::accumulate(bytes.begin(), bytes.end(), uint8_t{0},
                         [](uint8_t sum, char byte) { return static_cast<uint8_t>(sum + byte); });
}

std::optional<Parts> parts_of(Bytes message) {
  Parts parts;
  parts.version = take_value(message, "8=");
  if (!is_version(parts.version)) return std::nullopt;
  parts.length = take_value(message, "9=");
  parts.body = message;
  if (message.ends_with(kSoh)) message.remove_suffix(1);
  const size_t last = message.rfind(kSoh) + 1;  // 0 if there is one field
  if (message.substr(last).starts_with("10=")) {
    parts.checksum = message.substr(last + 3);
    parts.body = message.substr(0, last);
  }
  return parts.body.empty() || parts.body.ends_with(kSoh) ? std::optional(parts) : std::nullopt;
}

std::optional<Entry> BodyReader::next() {
  Tag tag = 0;
  const char* const equals = std::from_chars(rest_.begin(), rest_.end(), tag).ptr;
  if (tag == 0 || equals == rest_.end() || *equals != '=') return std::nullopt;
  // A server could take one of these for the edge of a message.
  if (tag == kBeginString || tag == kBodyLength || tag == kCheckSum) return std::nullopt;

  const Bytes after(equals + 1, rest_.end());
  const char* start = rest_.begin();
  size_t size = Bytes::npos;
  if (const Tag length_tag = length_tag_of(tag); length_tag == 0) {
    size = after.find(kSoh);
  } else if (last_.tag == length_tag) {
    if (std::from_chars(last_.value.begin(), last_.value.end(), size).ptr != last_.value.end()) return std::nullopt;
    start = last_.wire.begin();
  }
  if (size >= after.size() || after[size] != kSoh) return std::nullopt;
  rest_ = after.substr(size + 1);
  last_ = {tag, after.substr(0, size), {start, rest_.begin()}};
  return last_;
}

}  // namespace culvert::fix
