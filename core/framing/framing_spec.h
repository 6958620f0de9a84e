#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/base/bytes.h"

namespace culvert {

struct LengthFieldSpec {
  enum class ByteOrder : uint8_t { big, little };
  enum class Format : uint8_t { binary, ascii, hex, bcd };
  enum class Zero : uint8_t { message, drop, echo };

  size_t offset = 0;
  size_t length_bytes = 0;
  int64_t adjustment = 0;
  ByteOrder byte_order = ByteOrder::big;
  Format format = Format::binary;
  std::optional<size_t> strip{};
  Zero zero = Zero::message;

  size_t header_size() const { return offset + length_bytes; }
  // The message is the frame with just the field cut out, so encoding undoes decoding.
  bool reversible() const { return !strip || (offset == 0 && *strip == length_bytes); }

  bool operator==(const LengthFieldSpec&) const = default;
};

struct LineSpec {
  enum class Ending : uint8_t { lf, crlf };
  Ending ending = Ending::lf;
  bool operator==(const LineSpec&) const = default;
};

struct DelimiterSpec {
  std::string start{};
  std::string end{};
  bool skip_line_ends = false;  // between frames
  bool operator==(const DelimiterSpec&) const = default;
};

struct FixedLengthSpec {
  size_t length = 0;
  bool operator==(const FixedLengthSpec&) const = default;
};

struct VarintSpec {
  size_t offset = 0;
  size_t most_bytes = 10;  // of the length
  bool operator==(const VarintSpec&) const = default;
};

struct JsonSpec {
  bool operator==(const JsonSpec&) const = default;
};
struct SyslogSpec {
  bool operator==(const SyslogSpec&) const = default;
};
struct SyslogLfSpec {
  bool operator==(const SyslogLfSpec&) const = default;
};
struct RawSpec {
  bool operator==(const RawSpec&) const = default;
};

// Where a protocol keeps the number that pairs a reply with its request, from the first byte of the frame.
struct IdField {
  size_t offset = 0;
  size_t bytes = 0;
  bool operator==(const IdField&) const = default;
};

inline constexpr size_t kLargestMaxLength = 1024 * kMiB;

struct FramingSpec {
  std::variant<LengthFieldSpec, LineSpec, DelimiterSpec, FixedLengthSpec, VarintSpec, JsonSpec, SyslogSpec,
               SyslogLfSpec, RawSpec>
      format;
  size_t max_length = 16 * kMiB;

  // An echoed keep-alive goes out among the frames of the other direction, and must not land inside one.
  bool echoes_keep_alives() const {
    const auto* field = std::get_if<LengthFieldSpec>(&format);
    return field != nullptr && field->zero == LengthFieldSpec::Zero::echo;
  }

  bool operator==(const FramingSpec&) const = default;
};

// Throws std::invalid_argument, with words for the user, for options that cannot work together.
void validate(const FramingSpec& spec);

// A protocol known by name.
struct Preset {
  std::string_view name;
  FramingSpec framing;
  std::optional<IdField> id{};
  bool one_at_a_time = false;  // multiplexed with one connection and one request in flight unless told otherwise
};

const std::vector<Preset>& presets();

}  // namespace culvert
