#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/base/bytes.h"
#include "core/spec/script_spec.h"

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
  std::optional<Zero> zero{};  // without it, a length of 0 is an empty message
  size_t zero_bytes = 0;       // of a keep-alive, if that is more than its header

  bool has_keep_alives() const { return zero.value_or(Zero::message) != Zero::message; }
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

struct RawSpec {
  bool operator==(const RawSpec&) const = default;
};

// A protocol of the table in core/protocol, which says how it is framed.
struct ProtocolSpec {
  std::string name{};

  bool operator==(const ProtocolSpec&) const = default;
};

inline constexpr size_t kLargestMaxLength = 1024 * kMiB;

struct FramingSpec {
  using Format = std::variant<LengthFieldSpec, LineSpec, DelimiterSpec, FixedLengthSpec, VarintSpec, RawSpec,
                              ProtocolSpec, ScriptFunctionSpec>;

  Format format;
  size_t max_length = 16 * kMiB;

  // An echoed keep-alive goes out among the frames of the other direction, and must not land inside one.
  bool echoes_keep_alives() const {
    const auto* field = std::get_if<LengthFieldSpec>(&format);
    return field != nullptr && field->zero == LengthFieldSpec::Zero::echo;
  }

  bool operator==(const FramingSpec&) const = default;
};

}  // namespace culvert
