#pragma once

#include <array>
#include <optional>
#include <string>

#include "core/protocol/field.h"

namespace culvert {

// The message that a pipeline has in hand, without its framing. It is a borrowed view, and must not be kept. One that
// no stage changes is never copied.
class Message {
 public:
  // Reused from one message to the next.
  struct Memory {
    std::array<std::string, 2> drafts;
    std::string field;
  };

  Message(Bytes bytes, Memory& memory) : bytes_(bytes), memory_(memory) {}

  Bytes bytes() const { return bytes_; }

  // Makes the message a part of itself, or any bytes that last as long as the stage.
  void assign(Bytes bytes) { bytes_ = bytes; }

  // An empty string in which to build a new message, while bytes() stays as it is. commit() makes that the message.
  std::string& draft() {
    memory_.drafts[next_draft_].clear();
    return memory_.drafts[next_draft_];
  }
  void commit() {
    bytes_ = memory_.drafts[next_draft_];
    next_draft_ ^= 1;
  }

  // The value lasts until the next get() or change.
  std::optional<Bytes> get(const Field& field) const { return field.get(bytes_, memory_.field); }

  // Returns false, and changes nothing, if the message has no place for the value.
  bool set(const Field& field, Bytes value) {
    const bool has_place = field.set(bytes_, value, draft());
    if (has_place) commit();
    return has_place;
  }

 private:
  Bytes bytes_;
  Memory& memory_;
  size_t next_draft_ = 0;
};

}  // namespace culvert
