#pragma once

#include <optional>
#include <string>

#include "core/base/bytes.h"

namespace culvert {

// A part of a message, which is looked for only when it is asked for. A field is immutable, and all workers share it.
class Field {
 public:
  virtual ~Field() = default;

  // Returns nothing if the message has no such part. The value is a view of the message, or else of `scratch`.
  virtual std::optional<Bytes> get(Bytes message, std::string& scratch) const = 0;

  // Appends to `out` the message with this value in the field. Returns false, having appended nothing, if the message
  // has no place for the value.
  virtual bool set(Bytes /*message*/, Bytes /*value*/, std::string& /*out*/) const { return false; }
};

// As many of the bytes at an offset as the message has.
class BytesField final : public Field {
 public:
  BytesField(size_t offset, size_t size) : offset_(offset), size_(size) {}

  std::optional<Bytes> get(Bytes message, std::string& scratch) const override;

 private:
  size_t offset_;
  size_t size_;
};

// A big-endian number of up to four bytes, whose value is decimal text.
class NumberField final : public Field {
 public:
  NumberField(size_t offset, size_t size) : offset_(offset), size_(size) {}

  std::optional<Bytes> get(Bytes message, std::string& scratch) const override;
  bool set(Bytes message, Bytes value, std::string& out) const override;

 private:
  size_t offset_;
  size_t size_;
};

}  // namespace culvert
