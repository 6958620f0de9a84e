#include "core/protocol/fix/fix.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/protocol/fix/framing.h"
#include "core/protocol/fix/message.h"

namespace culvert {
namespace fix {
namespace {

constexpr std::array<std::string_view, 9> kExampleTags{"8", "11", "34", "35", "49", "55", "56", "58", "96"};

class TagField final : public Field {
 public:
  explicit TagField(Tag tag)
      : tag_(tag),
        length_tag_(length_tag_of(tag)),
        is_derived_(tag == kBodyLength || tag == kCheckSum || is_length_of_data(tag)) {}

  FieldValue get(Bytes message, FieldContext& /*context*/) const override {
    const std::optional<Parts> parts = parts_of(message);
    if (!parts) return {};
    if (tag_ == kBeginString) return FieldValue::text(parts->version);
    if (tag_ == kBodyLength || tag_ == kCheckSum) {
      const Bytes value = tag_ == kBodyLength ? parts->length : parts->checksum;
      return value.empty() ? FieldValue() : FieldValue::text(value);
    }
    BodyReader reader(parts->body);
    while (const std::optional<Entry> entry = reader.next()) {
      if (entry->tag == tag_) return FieldValue::text(entry->value);
    }
    return {};
  }

  SetResult set(Bytes message, FieldValue value, std::string& out) const override {
    std::optional<Parts> parts = parts_of(message);
    if (!parts || is_derived_) return SetResult::no_place;
    const Bytes body = parts->body;
    if (tag_ == kBeginString) {
      if (!is_version(value.bytes)) return SetResult::cannot_carry;
      parts->version = value.bytes;
      seal(*parts, {body}, out);
      return SetResult::done;
    }
    const std::optional<Bytes> old = place_in(body);
    if (!old) return SetResult::no_place;
    // FIX has no empty values.
    if (value.bytes.empty() || (length_tag_ == 0 && value.bytes.find(kSoh) != Bytes::npos)) {
      return SetResult::cannot_carry;
    }
    fmt::memory_buffer start;
    if (length_tag_ != 0) fmt::format_to(fmt::appender(start), "{}={}{}", length_tag_, value.bytes.size(), kSoh);
    fmt::format_to(fmt::appender(start), "{}=", tag_);
    const Bytes before(body.begin(), old->begin());
    const Bytes after(old->end(), body.end());
    seal(*parts, {before, Bytes(start.data(), start.size()), value.bytes, Bytes(&kSoh, 1), after}, out);
    return SetResult::done;
  }

  FieldTraits traits() const override { return {.can_be_set = !is_derived_}; }

 private:
  // The field, or else the gap at the end of its section. Nothing if it may lie in a part that cannot be read.
  std::optional<Bytes> place_in(Bytes body) const {
    const Section section = section_of(tag_);
    const char* gap = body.end();
    for (BodyReader reader(body); !reader.at_end();) {
      const std::optional<Entry> entry = reader.next();
      if (!entry) return std::nullopt;
      if (entry->tag == tag_) return entry->wire;
      if (gap == body.end() && section_of(entry->tag) > section) gap = entry->wire.begin();
    }
    return Bytes(gap, gap);
  }

  Tag tag_;
  Tag length_tag_;
  bool is_derived_;  // from the rest of the message
};

std::unique_ptr<const Field> make_field(std::string_view name) {
  Tag tag = 0;
  const bool is_tag = std::from_chars(name.begin(), name.end(), tag).ptr == name.end() && tag > 0 && name[0] != '0';
  return is_tag ? std::make_unique<TagField>(tag) : nullptr;
}

// FIX has no escapes, so an SOH, which would start a field of the sender's choosing, becomes a space.
void escape_in_message(Bytes message, FieldValue value, std::string& out) {
  if (out.empty() && value.bytes == message) {
    out += message;
  } else {
    std::ranges::replace_copy(value.bytes, std::back_inserter(out), kSoh, ' ');
  }
}

}  // namespace
}  // namespace fix

Protocol fix_protocol() {
  return {.name = "fix",
          .description = "FIX's tag=value messages, with their BodyLength and CheckSum.",
          .framing = fix::make_framing,
          .has_sessions = true,
          .field_prefix = "fix",
          .field_names = fix::kExampleTags,
          .field = fix::make_field,
          .escape = fix::escape_in_message,
          .looks_like = [](Bytes start) { return start.starts_with("8=FIX"); }};
}

}  // namespace culvert
