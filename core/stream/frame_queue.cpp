#include "core/stream/frame_queue.h"

#include <numeric>

namespace culvert {
namespace {

template <class Value>
std::span<const Value> values_in(const Buffer& buffer) {
  return {reinterpret_cast<const Value*>(buffer.view().data()), buffer.size() / sizeof(Value)};
}

template <class Value>
Bytes bytes_of(std::span<const Value> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

}  // namespace

Batch head_of(const Batch& batch, size_t frames) {
  if (frames == batch.sizes.size()) return batch;
  const auto sizes = batch.sizes.first(frames);
  return {batch.wire.substr(0, std::accumulate(sizes.begin(), sizes.end(), size_t{0})), sizes,
          batch.keys.first(std::min(frames, batch.keys.size()))};
}

Batch tail_of(const Batch& batch, size_t frames) {
  const Batch head = head_of(batch, frames);
  return {batch.wire.substr(head.wire.size()), batch.sizes.subspan(frames), batch.keys.subspan(head.keys.size())};
}

Batch FrameQueue::view() const { return {bytes_.view(), values_in<uint32_t>(sizes_), values_in<uint64_t>(keys_)}; }

MutableBytes FrameQueue::push(const Batch& batch) {
  if (batch.sizes.empty()) return {};
  const MutableBytes copy = bytes_.prepare(batch.wire.size()).first(batch.wire.size());
  bytes_.commit(batch.wire.copy(copy.data(), copy.size()));
  if (!batch.keys.empty()) align_keys();
  sizes_.append(bytes_of(batch.sizes));
  keys_.append(bytes_of(batch.keys));
  return copy;
}

void FrameQueue::pop(size_t frames) {
  const Batch head = head_of(view(), frames);
  bytes_.consume(head.wire.size());
  sizes_.consume(head.sizes.size_bytes());
  keys_.consume(head.keys.size_bytes());
  if (frames > 0) sent_ = 0;
}

void FrameQueue::clear() { *this = FrameQueue(); }

void FrameQueue::take_over(FrameQueue& earlier) {
  if (earlier.empty()) return;
  earlier.push(view());
  *this = std::exchange(earlier, {});
  sent_ = 0;
}

void FrameQueue::take_over_unbegun(FrameQueue& earlier) {
  FrameQueue begun;
  if (earlier.is_inside_frame()) {
    begun.push(head_of(earlier.view(), 1));
    begun.sent_ = earlier.sent_;
    earlier.pop(1);
  }
  take_over(earlier);
  earlier = std::move(begun);
}

void FrameQueue::write_to(Channel& channel) {
  while (bytes() > 0) {
    const size_t taken = channel.offer(bytes_.view().substr(sent_));
    if (taken == 0) break;
    sent_ += taken;
  }
  if (bytes() == 0) return clear();
  size_t whole = 0;
  size_t begun = sent_;
  for (const auto sizes = view().sizes; begun >= sizes[whole]; ++whole) begun -= sizes[whole];
  pop(whole);
  sent_ = begun;
}

FramesRecord FrameQueue::save() const {
  const Batch all = view();
  return {std::string(all.wire), {all.sizes.begin(), all.sizes.end()}, {all.keys.begin(), all.keys.end()}, sent_};
}

void FrameQueue::restore(const FramesRecord& record) {
  push({record.bytes, record.sizes, record.keys});
  sent_ = record.sent;
}

}  // namespace culvert
