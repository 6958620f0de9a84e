#include "core/framing/length_field.h"

#include <endian.h>
#include <fmt/core.h>

#include <array>

//   | offset bytes | length_bytes | length + adjustment bytes |
//   |<- message  ->|              |<-       message         ->|
namespace culvert {
namespace {

using Notation = LengthFieldSpec::Format;
using ByteOrder = LengthFieldSpec::ByteOrder;

constexpr uint8_t kNoDigit = 0xff;

// For each notation, what each byte is worth.
constexpr auto kDigitValues = [] {
  std::array<std::array<uint8_t, 256>, 4> values{};
  auto& [binary, ascii, hex, bcd] = values;
  for (int byte = 0; byte < 256; ++byte) {
    const int letter = (byte | 0x20) - 'a';
    binary[byte] = static_cast<uint8_t>(byte);
    ascii[byte] = byte >= '0' && byte <= '9' ? static_cast<uint8_t>(byte - '0') : kNoDigit;
    hex[byte] = letter >= 0 && letter < 6 ? static_cast<uint8_t>(10 + letter) : ascii[byte];
    bcd[byte] = byte / 16 < 10 && byte % 16 < 10 ? static_cast<uint8_t>(byte / 16 * 10 + byte % 16) : kNoDigit;
  }
  return values;
}();

constexpr std::array<uint64_t, 4> kBases{256, 10, 16, 100};
constexpr std::array<std::string_view, 4> kDigitNames{"", "decimal", "hex", "BCD"};

// Binary fields are read and written as one word; the others digit by digit.
enum class Access : uint8_t { big_word, little_word, digits };

template <Access kAccess>
class LengthFieldFormat : public FrameFormat {
 public:
  LengthFieldFormat(const LengthFieldSpec& spec, size_t max_length)
      : FrameFormat(max_length),
        field_(spec),
        header_size_(spec.header_size()),
        before_(spec.strip.value_or(header_size_)),
        unused_bits_(64 - 8 * spec.length_bytes) {}

  FramingTraits traits() const {
    const auto uncounted = static_cast<size_t>(std::max<int64_t>(spec().adjustment, 0));
    return {.shortest_frame = std::max(header_size_ + uncounted, before_),
            .head_size = spec().strip ? 0 : spec().offset};
  }

  Cut next(Bytes input, ScanState& /*state*/) const {
    uint64_t length = 0;
    Found form = Found::frame;
    if (kAccess != Access::digits && input.size() >= spec().offset + sizeof length) [[likely]] {
      std::memcpy(&length, input.data() + spec().offset, sizeof length);
      length = kAccess == Access::big_word ? be64toh(length) >> unused_bits_ : le64toh(length) & field_.largest();
    } else {
      if (input.size() < header_size_) return {Found::incomplete};
      const std::optional<uint64_t> read = field_.read(input.data() + spec().offset);
      if (!read) return {Found::malformed};
      length = *read;
      if (spec().format == Notation::hex && has_small_letters(input)) form = Found::variant;
    }
    if (field_.is_keep_alive(length)) [[unlikely]] {
      const Found kind = spec().zero == LengthFieldSpec::Zero::echo ? Found::keep_alive : Found::filler;
      return declared(input, {kind, std::max(header_size_, spec().zero_bytes)});
    }
    if (!field_.is_possible(length)) [[unlikely]] {
      return {Found::malformed};
    }
    return declared(input, {form, field_.frame_size(length), before_});
  }

  std::string explain(Bytes input, Found problem) const {
    if (input.size() < header_size_) return FrameFormat::explain(input, problem);
    const std::optional<uint64_t> length = field_.read(input.data() + spec().offset);
    if (!length) {
      return fmt::format("the length field is not all {} digits", kDigitNames[static_cast<size_t>(spec().format)]);
    }
    if (field_.is_keep_alive(*length)) return FrameFormat::explain(input, problem);
    if (problem != Found::malformed) return explain_declared(input, problem, *length, field_.frame_size(*length));
    if (*length >= field_.least_possible()) return fmt::format("length {} is far over max_length", *length);
    return fmt::format("length {} makes the frame shorter than its own header; the least is {}", *length,
                       field_.least_possible());
  }

  Refusal write(Bytes message, FrameWriter& out) const {
    const size_t offset = spec().offset;
    if (message.size() < offset) return Refusal::too_short_for_header;
    const size_t size = message.size() + spec().length_bytes;
    if (const Refusal refusal = check(size); refusal != Refusal::none) return refusal;
    char* const frame = out.extend(size);
    if (offset > 0) std::memcpy(frame, message.data(), offset);
    if constexpr (kAccess == Access::digits) {
      field_.write(length_of(size), frame + offset);
    } else {
      const uint64_t length = length_of(size);
      const uint64_t word = kAccess == Access::big_word ? htobe64(length << unused_bits_) : htole64(length);
      std::memcpy(frame + offset, &word, sizeof word);
    }
    message.copy(frame + header_size_, message.size() - offset, offset);
    return Refusal::none;
  }

  // What `strip` removed is put back, and the length corrected wherever it lies.
  Refusal rewrite(const Frame& original, Bytes message, FrameWriter& out) const {
    if (!spec().strip) return write(message, out);
    const size_t size = before_ + message.size();
    if (size < header_size_) return Refusal::too_short_for_header;
    if (const Refusal refusal = check(size); refusal != Refusal::none) return refusal;
    char* const frame = out.extend(size);
    original.wire.copy(frame, before_);
    message.copy(frame + before_, message.size());
    field_.write(length_of(size), frame + spec().offset);
    return Refusal::none;
  }

 private:
  const LengthFieldSpec& spec() const { return field_.spec(); }
  uint64_t length_of(size_t frame_size) const { return frame_size - field_.frame_size(0); }

  Refusal check(size_t frame_size) const {
    const uint64_t length = length_of(frame_size);
    if (static_cast<int64_t>(length) < 0) return Refusal::too_short_for_header;
    if (length > field_.largest()) return Refusal::too_long_for_field;
    return field_.is_keep_alive(length) ? Refusal::reads_as_keep_alive : Refusal::none;
  }

  bool has_small_letters(Bytes frame) const {
    return std::any_of(frame.data() + spec().offset, frame.data() + header_size_, [](char c) { return c >= 'a'; });
  }

  LengthField field_;
  size_t header_size_;
  size_t before_;
  size_t unused_bits_;
};

}  // namespace

LengthField::LengthField(const LengthFieldSpec& spec) : spec_(spec), base_(kBases[static_cast<size_t>(spec.format)]) {
  for (size_t digit = 0; digit < spec.length_bytes; ++digit) largest_ = largest_ * base_ + (base_ - 1);
  const int64_t uncounted = static_cast<int64_t>(spec.header_size()) + spec.adjustment;
  const auto shortest = static_cast<int64_t>(std::max(spec.header_size(), spec.strip.value_or(0)));
  uncounted_ = static_cast<uint64_t>(uncounted);
  least_possible_ = static_cast<uint64_t>(std::max<int64_t>(shortest - uncounted, 0));
}

// The place in the field of a digit, where the least significant is 0.
size_t LengthField::position(size_t significance) const {
  return spec_.byte_order == ByteOrder::big ? spec_.length_bytes - 1 - significance : significance;
}

std::optional<uint64_t> LengthField::read(const char* field) const {
  const auto& values = kDigitValues[static_cast<size_t>(spec_.format)];
  uint64_t length = 0;
  for (size_t significance = spec_.length_bytes; significance-- > 0;) {
    const uint8_t digit = values[static_cast<uint8_t>(field[position(significance)])];
    if (digit >= base_) return std::nullopt;
    length = length * base_ + digit;
  }
  return length;
}

void LengthField::write(uint64_t length, char* field) const {
  // A case for each notation, since dividing by a constant is several times quicker.
  const auto write_digits = [&](uint64_t base, auto byte_of) {
    for (size_t significance = 0; significance < spec_.length_bytes; ++significance, length /= base) {
      field[position(significance)] = static_cast<char>(byte_of(length % base));
    }
  };
  switch (spec_.format) {
    case Notation::binary:
      return write_digits(256, [](uint64_t digit) { return digit; });
    case Notation::ascii:
      return write_digits(10, [](uint64_t digit) { return '0' + digit; });
    case Notation::hex:
      return write_digits(16, [](uint64_t digit) { return "0123456789ABCDEF"[digit]; });
    case Notation::bcd:
      return write_digits(100, [](uint64_t digit) { return digit / 10 * 16 + digit % 10; });
  }
}

FramingPointer make_framing(const LengthFieldSpec& spec, size_t max_length) {
  if (spec.format != Notation::binary) {
    return std::make_unique<FramingOf<LengthFieldFormat<Access::digits>>>(spec, max_length);
  }
  if (spec.byte_order == ByteOrder::big) {
    return std::make_unique<FramingOf<LengthFieldFormat<Access::big_word>>>(spec, max_length);
  }
  return std::make_unique<FramingOf<LengthFieldFormat<Access::little_word>>>(spec, max_length);
}

}  // namespace culvert
