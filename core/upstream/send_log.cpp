#include "core/upstream/send_log.h"

#include <algorithm>

namespace culvert {
namespace {

// Small writes are kept together, so that a trickle takes little more memory than its bytes.
constexpr size_t kSmallRun = 8 * kKiB;

}  // namespace

size_t SendLog::write(FrameQueue& frames, size_t most, Channel& channel) {
  is_encrypted_ = channel.tls() != nullptr;
  const Bytes bytes = frames.unwritten().substr(0, most);
  size_t total = 0;
  while (total < bytes.size()) {
    const uint32_t wire_start = channel.written();
    const size_t taken = channel.offer(bytes.substr(total));
    if (taken == 0) break;
    wire_.add(channel, wire_start, taken);
    total += taken;
  }
  if (total > 0) keep(frames.take_written(total));
  return total;
}

// A receiver's buffer holds up to twice the window that it advertises, and its TLS library a part of a record.
size_t SendLog::reach() const { return 2 * largest_window_ + (is_encrypted_ ? Channel::kTlsRecordSize : 0); }

void SendLog::keep(FrameQueue frames) {
  if (frames.empty()) return;
  frame_count_ += frames.count();
  if (!unsettled_.empty() && unsettled_.back().bytes() + frames.bytes() <= kSmallRun) {
    unsettled_.back().push(frames.view());
  } else {
    push_back(unsettled_, std::move(frames));
  }
}

bool SendLog::update(const SendProgress& progress, const Listener& settled) {
  largest_window_ = std::max(largest_window_, progress.window);
  const uint64_t before = wire_.acknowledged();
  wire_.acknowledge(progress.acknowledged);
  for (; !unsettled_.empty() && settled_ + unsettled_.front().bytes() <= wire_.acknowledged(); unsettled_.pop_front()) {
    FrameQueue& frames = unsettled_.front();
    settled_ += frames.bytes();
    if (settled) settled(frames.view().tags);
    remember(std::move(frames));
  }
  return wire_.acknowledged() > before;
}

void SendLog::remember(FrameQueue frames) {
  Run run{frames.bytes(), frames.count()};
  if (std::ranges::any_of(frames.view().tags, &FrameTag::may_retry)) {
    for (FrameTag& tag : frames.edit_tags()) tag.row = 0;
    run.frames = std::move(frames);
  }
  recent_bytes_ += run.bytes;
  Run* last = recent_.empty() ? nullptr : &recent_.back();
  if (last && last->bytes + run.bytes <= kSmallRun && last->frames.empty() == run.frames.empty()) {
    last->bytes += run.bytes;
    last->count += run.count;
    last->frames.push(run.frames.view());
  } else {
    push_back(recent_, std::move(run));
  }
  while (!recent_.empty() && recent_bytes_ - recent_.front().bytes >= retry_reach()) {
    recent_bytes_ -= recent_.front().bytes;
    recent_.pop_front();
  }
}

void SendLog::forget() {
  wire_.acknowledge_all();
  unsettled_.clear();
  recent_.clear();
  recent_bytes_ = 0;
  settled_ = wire_.written();
}

Settlement SendLog::settle(LinkEnd end, const SendProgress& progress, uint32_t kernel_end, FrameQueue& frames,
                           size_t filler, const Listener& settled) {
  const bool was_closed = end == LinkEnd::refused || end == LinkEnd::abandoned;
  const bool trusts_acks = end == LinkEnd::closed || end == LinkEnd::refused;
  const uint64_t delivered = offset_before_ack(trusts_acks ? 0 : reach());
  // The reset of a closed socket may have a second cause in unread bytes, so a retry errs on the safe side.
  const uint64_t not_retried = offset_before_ack(end == LinkEnd::closed ? 0 : retry_reach());
  const uint64_t reached =
      was_closed ? wire_.acknowledged() : wire_.offset_at(end == LinkEnd::closed ? kernel_end : progress.transmitted);
  const uint64_t readable = std::max(reached, maybe_read_);

  Settlement result;
  size_t doubtful = 0;
  size_t unread = 0;
  const auto release = [&settled](const FrameTag& tag) {
    if (settled) settled({&tag, 1});
  };
  const auto sort = [&](const Batch& batch, uint64_t offset) {
    const char* frame = batch.wire.data();
    for (size_t index = 0; index < batch.sizes.size(); frame += batch.sizes[index++]) {
      offset += batch.sizes[index];
      FrameTag tag = batch.tag_of(index);
      const auto is_before = [&](uint64_t limit) {
        return offset <= limit + filler && offset - batch.sizes[index] < limit;
      };
      const bool is_unread = !is_before(readable);
      const bool is_retried = !is_unread && !is_before(not_retried) && std::exchange(tag.may_retry, false);
      if (!is_before(delivered)) ++(is_unread ? unread : doubtful);
      result.lost += is_before(delivered) || is_unread || is_retried ? 0 : 1;
      result.retried += is_retried ? 1 : 0;
      is_unread || is_retried ? result.again.push({frame, batch.sizes[index]}, tag) : release(tag);
    }
    return offset;
  };

  uint64_t offset = settled_ - recent_bytes_;
  for (const Run& run : recent_) {
    sort(run.frames.view(), offset);
    offset += run.bytes;
    if (!run.frames.empty() || offset <= delivered) continue;
    doubtful += run.count;
    result.lost += run.count;
  }
  for (const FrameQueue& written : unsettled_) offset = sort(written.view(), offset);
  sort(frames.view(), offset);

  result.first_unread = frame_count_ + frames.count() + 1 - unread;
  result.first_doubtful = result.first_unread - doubtful;
  frames.clear();
  forget();
  return result;
}

void SendLog::each_unsettled(const std::function<void(FrameQueue&)>& visit) {
  std::ranges::for_each(unsettled_, visit);
}

size_t SendLog::held() const {
  size_t bytes = held_for_retry();
  for (const FrameQueue& frames : unsettled_) bytes += frames.held();
  return bytes;
}

size_t SendLog::held_for_retry() const {
  size_t bytes = 0;
  for (const Run& run : recent_) bytes += run.frames.held();
  return bytes;
}

void SendLog::give_up_retries() {
  for (Run& run : recent_) run.frames.clear();
}

SendLogRecord SendLog::save(const Channel& channel) const {
  FrameQueue unsettled;
  for (const FrameQueue& frames : unsettled_) unsettled.push(frames.view());
  SendLogRecord record{.settled = frame_count_ - unsettled.count(),
                       .unsettled = unsettled.save(),
                       .window = largest_window_,
                       .marks = wire_.save(channel)};
  for (const Run& run : recent_) record.recent.push_back({run.bytes, run.count, run.frames.save()});
  if (fin_covers_) record.uncovered_by_fin = wire_.written() - *fin_covers_;
  return record;
}

void SendLog::restore(const SendLogRecord& record, size_t begun, const Channel& channel) {
  for (const AcknowledgedRecord& run : record.recent) {
    push_back(recent_, {run.bytes, run.count});
    recent_.back().frames.restore(run.frames);
    recent_bytes_ += run.bytes;
  }
  settled_ = recent_bytes_;
  wire_.restore(channel, settled_, settled_ + record.unsettled.bytes.size() + begun, record.marks);
  is_encrypted_ = channel.tls() != nullptr;
  frame_count_ = record.settled;
  largest_window_ = record.window;
  if (record.uncovered_by_fin) fin_covers_ = wire_.written() - *record.uncovered_by_fin;
  FrameQueue unsettled;
  unsettled.restore(record.unsettled);
  keep(std::move(unsettled));
}

}  // namespace culvert
