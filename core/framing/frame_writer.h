#pragma once

#include <cstdint>
#include <cstring>

#include "core/base/bytes.h"
#include "core/framing/scratch.h"

namespace culvert {

// Why a framing cannot carry a message.
enum class Refusal : uint8_t {
  none,
  over_max_length,
  no_room_for_id,
  too_long_for_field,
  too_short_for_header,
  reads_as_keep_alive,
  reads_as_counted,
  holds_delimiter,
  wrong_length,
  not_json,
  not_fix,
  not_modbus_rtu,
  not_redis_command,
  not_redis_reply,
  not_scripts_frame,
  empty,  // no fault: there is nothing to send
};

std::string_view describe(Refusal refusal);

struct SizeRange {
  size_t shortest = 0;
  size_t longest = 0;

  bool holds(size_t size) const { return size >= shortest && size <= longest; }
};

// Collects outgoing frames, back to back. Frames that were neighbours in the input are not copied unless others join
// them.
class FrameWriter {
 public:
  // So many bytes past the end of extend() may be overwritten, which lets a field of any width be one store.
  static constexpr size_t kSlack = 8;

  void reset(SizeRange allowed) {
    allowed_ = allowed;
    borrowed_ = {};
    bytes_.truncate(0);
    sizes_.truncate(0);
  }

  // Adds a frame that outlives the use of this writer's output.
  Refusal borrow_frame(Bytes frame) {
    if (!allowed_.holds(frame.size())) return refusal_of_size(frame.size());
    borrow(frame);
    sizes_.push_back(static_cast<uint32_t>(frame.size()));
    return Refusal::none;
  }

  // The same for several, whose sizes the caller adds to sizes().
  void borrow(Bytes frames) {
    if (borrowed_.data() + borrowed_.size() == frames.data()) {
      borrowed_ = {borrowed_.data(), borrowed_.size() + frames.size()};
    } else {
      copy_borrowed();
      borrowed_ = frames;
    }
  }

  // Adds what `write` appends as one frame, or nothing if it or the frame's size is refused.
  template <class Write>
  [[gnu::always_inline]] Refusal write_frame(const Write& write) {
    copy_borrowed();
    const size_t start = bytes_.size();
    Refusal refusal = write();
    const size_t size = bytes_.size() - start;
    if (refusal == Refusal::none && !allowed_.holds(size)) refusal = refusal_of_size(size);
    if (refusal == Refusal::none) {
      sizes_.push_back(static_cast<uint32_t>(size));
    } else {
      bytes_.truncate(start);
    }
    return refusal;
  }

  // For use inside write_frame(). The pointer lasts until the next call.
  char* extend(size_t count) {
    char* const room = bytes_.prepare(count + kSlack);
    bytes_.commit(count);
    return room;
  }
  void append(Bytes bytes) { bytes.copy(extend(bytes.size()), bytes.size()); }

  // All the frames so far.
  Bytes wire() {
    if (bytes_.size() == 0) return borrowed_;
    copy_borrowed();
    return {bytes_.data(), bytes_.size()};
  }
  Scratch<uint32_t>& sizes() { return sizes_; }

  size_t copied() const { return bytes_.size(); }
  size_t capacity() const { return bytes_.capacity_in_bytes() + sizes_.capacity_in_bytes(); }

 private:
  Refusal refusal_of_size(size_t size) const {
    return size > allowed_.longest ? Refusal::over_max_length : Refusal::no_room_for_id;
  }

  void copy_borrowed() {
    if (borrowed_.empty()) return;
    append(borrowed_);
    borrowed_ = {};
  }

  SizeRange allowed_;
  Scratch<char> bytes_;
  Bytes borrowed_;  // follows bytes_
  Scratch<uint32_t> sizes_;
};

}  // namespace culvert
