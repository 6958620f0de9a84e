#include "core/stream/frame_queue.h"

#include <algorithm>
#include <numeric>

namespace culvert {
namespace {

constexpr uint64_t kHasKey = uint64_t{1} << 16;  // in a record, where 0 is no key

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
          batch.tags.first(std::min(frames, batch.tags.size()))};
}

Batch tail_of(const Batch& batch, size_t frames) {
  const Batch head = head_of(batch, frames);
  return {batch.wire.substr(head.wire.size()), batch.sizes.subspan(frames), batch.tags.subspan(head.tags.size())};
}

Batch FrameQueue::view() const { return {bytes_.view(), values_in<uint32_t>(sizes_), values_in<FrameTag>(tags_)}; }

std::span<FrameTag> FrameQueue::edit_tags() {
  align_tags();
  return {const_cast<FrameTag*>(view().tags.data()), count()};
}

MutableBytes FrameQueue::push(const Batch& batch, FrameTag common) {
  if (batch.sizes.empty()) return {};
  const MutableBytes copy = bytes_.prepare(batch.wire.size()).first(batch.wire.size());
  bytes_.commit(batch.wire.copy(copy.data(), copy.size()));
  if (!batch.tags.empty()) align_tags();
  sizes_.append(bytes_of(batch.sizes));
  tags_.append(bytes_of(batch.tags));
  if (!common.is_blank()) {
    for (FrameTag& tag : edit_tags().last(batch.sizes.size())) tag = merged(tag, common);
  }
  return copy;
}

void FrameQueue::pop(size_t frames) {
  const Batch head = head_of(view(), frames);
  bytes_.consume(head.wire.size());
  sizes_.consume(head.sizes.size_bytes());
  tags_.consume(head.tags.size_bytes());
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

FrameQueue FrameQueue::take_written(size_t bytes) {
  size_t begun = std::exchange(sent_, 0) + bytes;
  if (begun == bytes_.size()) return std::exchange(*this, {});
  size_t whole = 0;
  for (const auto sizes = view().sizes; begun >= sizes[whole]; ++whole) begun -= sizes[whole];
  FrameQueue written;
  written.push(head_of(view(), whole));
  pop(whole);
  sent_ = begun;
  return written;
}

FramesRecord FrameQueue::save() const {
  const Batch all = view();
  FramesRecord record{.bytes = std::string(all.wire), .sizes = {all.sizes.begin(), all.sizes.end()}, .sent = sent_};
  if (std::ranges::any_of(all.tags, &FrameTag::has_key)) {
    for (const FrameTag& tag : all.tags) record.keys.push_back(tag.has_key ? kHasKey | tag.key : 0);
  }
  if (std::ranges::any_of(all.tags, &FrameTag::may_retry)) {
    for (const FrameTag& tag : all.tags) record.retries.push_back(tag.may_retry);
  }
  return record;
}

void FrameQueue::restore(const FramesRecord& record, uint32_t row) {
  push({record.bytes, record.sizes});
  sent_ += record.sent;
  if (record.keys.empty() && record.retries.empty() && row == 0) return;
  const std::span<FrameTag> tags = edit_tags().last(record.sizes.size());
  for (size_t index = 0; index < tags.size(); ++index) {
    if (index < record.keys.size() && record.keys[index] != 0) tags[index] = FrameTag::of_key(record.keys[index]);
    tags[index].may_retry = index < record.retries.size() && record.retries[index] != 0;
    tags[index].row = row;
  }
}

}  // namespace culvert
