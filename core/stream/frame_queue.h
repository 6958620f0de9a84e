#pragma once

#include "core/pipeline/batch.h"
#include "core/stream/channel.h"

namespace culvert {

// Whole frames that wait for a server. Each stays until its last byte is written, so that it can go to another.
class FrameQueue {
 public:
  bool empty() const { return sizes_.empty(); }
  size_t count() const { return sizes_.size() / sizeof(uint32_t); }
  size_t bytes() const { return bytes_.size() - sent_; }
  size_t held() const { return bytes_.capacity() + sizes_.capacity() + keys_.capacity(); }
  bool is_inside_frame() const { return sent_ > 0; }
  size_t rest_of_first() const { return view().sizes.front() - sent_; }
  Batch view() const;

  void push(Bytes frame, uint64_t key = Batch::kNoKey) {
    if (key != Batch::kNoKey) {
      align_keys();
      push_value(keys_, key);
    }
    bytes_.append(frame);
    push_value(sizes_, static_cast<uint32_t>(frame.size()));
  }
  MutableBytes push(const Batch& batch);  // returns the copy
  void pop(size_t frames);
  void clear();
  // Puts the frames of `earlier`, whole, ahead of these.
  void take_over(FrameQueue& earlier);
  // The same, but a frame that `earlier` has begun to write stays there to be finished.
  void take_over_unbegun(FrameQueue& earlier);

  void write_to(Channel& channel);

  FramesRecord save() const;
  void restore(const FramesRecord& record);

 private:
  template <class Value>
  static void push_value(Buffer& buffer, Value value) {
    buffer.append({reinterpret_cast<const char*>(&value), sizeof value});
  }

  // Frames with no key take no room for one, until a reload brings some that have.
  void align_keys() {
    while (keys_.size() / sizeof(uint64_t) < count()) push_value(keys_, Batch::kNoKey);
  }

  Buffer bytes_;
  Buffer sizes_;
  Buffer keys_;
  size_t sent_ = 0;  // of the first frame
};

// The first `frames` of a batch, and what follows them.
Batch head_of(const Batch& batch, size_t frames);
Batch tail_of(const Batch& batch, size_t frames);

}  // namespace culvert
