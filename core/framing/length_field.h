#pragma once

#include <optional>

#include "core/framing/format.h"

namespace culvert {

// The number in a length field, in any format.
class LengthField {
 public:
  explicit LengthField(const LengthFieldSpec& spec);

  const LengthFieldSpec& spec() const { return spec_; }
  uint64_t largest() const { return largest_; }

  // Nothing if the field has something other than the format's digits.
  std::optional<uint64_t> read(const char* field) const;
  void write(uint64_t length, char* field) const;

  bool is_keep_alive(uint64_t length) const { return length == 0 && spec_.has_keep_alives(); }
  // Whether a frame can have this length: it must hold its own header, and all that is stripped.
  bool is_possible(uint64_t length) const { return length >= least_possible_ && length < kImpossibleLength; }
  uint64_t frame_size(uint64_t length) const { return length + uncounted_; }
  uint64_t least_possible() const { return least_possible_; }

 private:
  size_t position(size_t significance) const;

  LengthFieldSpec spec_;
  uint64_t base_;  // what one byte of the field counts up to
  uint64_t largest_ = 0;
  uint64_t uncounted_;  // modulo 2^64
  uint64_t least_possible_;
};

}  // namespace culvert
