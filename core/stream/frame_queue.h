#pragma once

#include "core/pipeline/batch.h"
#include "core/stream/channel.h"

namespace culvert {

// Whole frames, in order. Each stays whole until its last byte is written, so that it can go to another server.
class FrameQueue {
 public:
  bool empty() const { return sizes_.empty(); }
  size_t count() const { return sizes_.size() / sizeof(uint32_t); }
  size_t bytes() const { return bytes_.size() - sent_; }  // that are unwritten
  size_t held() const { return bytes_.capacity() + sizes_.capacity() + tags_.capacity(); }
  bool is_inside_frame() const { return sent_ > 0; }
  size_t rest_of_first() const { return view().sizes.front() - sent_; }
  Batch view() const;
  std::span<FrameTag> edit_tags();  // of every frame

  void reserve(size_t bytes) { bytes_.prepare(bytes); }  // for the pushes that follow
  [[gnu::always_inline]] void push(Bytes frame, FrameTag tag = {}) {
    if (!tag.is_blank()) {
      align_tags();
      push_value(tags_, tag);
    }
    bytes_.append(frame);
    push_value(sizes_, static_cast<uint32_t>(frame.size()));
  }
  // Adds `common` to each frame's own tag, and returns the copy.
  MutableBytes push(const Batch& batch, FrameTag common = {});
  void pop(size_t frames);
  void clear();
  // Puts the frames of `earlier`, whole, ahead of these.
  void take_over(FrameQueue& earlier);
  // The same, but a frame that `earlier` has begun to write stays there to be finished.
  void take_over_unbegun(FrameQueue& earlier);

  Bytes unwritten() const { return bytes_.view().substr(sent_); }
  // Notes that so many more bytes are written, and takes out the frames that they complete.
  FrameQueue take_written(size_t bytes);

  FramesRecord save() const;  // without their rows
  void restore(const FramesRecord& record, uint32_t row = 0);

 private:
  template <class Value>
  static void push_value(Buffer& buffer, Value value) {
    buffer.append({reinterpret_cast<const char*>(&value), sizeof value});
  }

  // Frames take no room for a tag until a later one has one.
  void align_tags() {
    if (const size_t missing = count() * sizeof(FrameTag) - tags_.size()) {
      std::memset(tags_.prepare(missing).data(), 0, missing);
      tags_.commit(missing);
    }
  }

  Buffer bytes_;
  Buffer sizes_;
  Buffer tags_;
  size_t sent_ = 0;  // of the first frame
};

// The first `frames` of a batch, and what follows them.
Batch head_of(const Batch& batch, size_t frames);
Batch tail_of(const Batch& batch, size_t frames);

// A frame's own tag, with what its client gives to all frames: a key for those that have none, and the right to retry.
inline FrameTag merged(FrameTag own, FrameTag common) {
  return {own.has_key ? own.key : common.key, own.has_key || common.has_key, own.may_retry || common.may_retry,
          own.row};
}

}  // namespace culvert
