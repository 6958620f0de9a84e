#include "core/upstream/send_log.h"

#include <algorithm>

namespace culvert {
namespace {

constexpr size_t kRecordPlaintext = 16 * kKiB;
// Small writes are kept together, so that a trickle takes little more memory than its bytes.
constexpr size_t kSmallRun = 8 * kKiB;

// Positions on the wire wrap around.
int64_t distance(uint32_t from, uint32_t to) { return static_cast<int32_t>(to - from); }

uint32_t wire_end_of(const Channel& channel) { return channel.written() + static_cast<uint32_t>(channel.backlog()); }

}  // namespace

size_t SendLog::write(FrameQueue& frames, size_t most, Channel& channel) {
  is_encrypted_ = channel.tls() != nullptr;
  const Bytes bytes = frames.unwritten().substr(0, most);
  size_t total = 0;
  while (total < bytes.size()) {
    const uint32_t wire_start = channel.written();
    const size_t taken = channel.offer(bytes.substr(total));
    if (taken == 0) break;
    add_marks(wire_start, wire_end_of(channel), taken);
    total += taken;
  }
  if (total > 0) keep(frames.take_written(total));
  return total;
}

// A receiver's buffer holds up to twice the window that it advertises, and its TLS library a part of a record.
size_t SendLog::reach() const { return 2 * largest_window_ + (is_encrypted_ ? kRecordPlaintext : 0); }

// A server can read nothing of a TLS record until it has all of it.
void SendLog::add_marks(uint32_t wire_start, uint32_t wire_end, size_t bytes) {
  if (!is_encrypted_) {
    if (!marks_.empty() && marks_.back().on_wire == wire_start) marks_.pop_back();
    return push_back(marks_, {wire_end, written_ += bytes});
  }
  const size_t records = (bytes + kRecordPlaintext - 1) / kRecordPlaintext;
  const size_t overhead = (std::max<size_t>(wire_end - wire_start, bytes) - bytes) / records;
  while (bytes > 0) {
    const size_t size = std::min(bytes, kRecordPlaintext);
    wire_start += static_cast<uint32_t>(size + overhead);
    push_back(marks_, {wire_start, written_ += size});
    bytes -= size;
  }
}

uint64_t SendLog::offset_at(uint32_t on_wire) const {
  uint64_t offset = acknowledged_;
  for (const Mark& mark : marks_) {
    const int64_t missing = distance(on_wire, mark.on_wire);
    if (missing > 0) return is_encrypted_ ? offset : mark.offset - std::min<uint64_t>(missing, mark.offset - offset);
    offset = mark.offset;
  }
  return offset;
}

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
  const uint64_t before = std::exchange(acknowledged_, offset_at(progress.acknowledged));
  while (!marks_.empty() && marks_.front().offset <= acknowledged_) marks_.pop_front();
  for (; !unsettled_.empty() && settled_ + unsettled_.front().bytes() <= acknowledged_; unsettled_.pop_front()) {
    FrameQueue& frames = unsettled_.front();
    settled_ += frames.bytes();
    if (settled) settled(frames.view().tags);
    remember(std::move(frames));
  }
  return acknowledged_ > before;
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
  marks_.clear();
  unsettled_.clear();
  recent_.clear();
  recent_bytes_ = 0;
  settled_ = acknowledged_ = written_;
}

Settlement SendLog::settle(LinkEnd end, const SendProgress& progress, uint32_t kernel_end, FrameQueue& frames,
                           size_t filler, const Listener& settled) {
  const bool was_closed = end == LinkEnd::refused || end == LinkEnd::abandoned;
  const bool trusts_acks = end == LinkEnd::closed || end == LinkEnd::refused;
  const uint64_t delivered = offset_before_ack(trusts_acks ? 0 : reach());
  // The reset of a closed socket may have a second cause in unread bytes, so a retry errs on the safe side.
  const uint64_t not_retried = offset_before_ack(end == LinkEnd::closed ? 0 : retry_reach());
  const uint64_t reached =
      was_closed ? acknowledged_ : offset_at(end == LinkEnd::closed ? kernel_end : progress.transmitted);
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

SendLogRecord SendLog::save() const {
  FrameQueue unsettled;
  for (const FrameQueue& frames : unsettled_) unsettled.push(frames.view());
  SendLogRecord record{
      .settled = frame_count_ - unsettled.count(), .unsettled = unsettled.save(), .window = largest_window_};
  for (const Run& run : recent_) record.recent.push_back({run.bytes, run.count, run.frames.save()});
  if (fin_covers_) record.uncovered_by_fin = written_ - *fin_covers_;
  return record;
}

void SendLog::restore(const SendLogRecord& record, size_t begun, const Channel& channel) {
  for (const AcknowledgedRecord& run : record.recent) {
    push_back(recent_, {run.bytes, run.count});
    recent_.back().frames.restore(run.frames);
    recent_bytes_ += run.bytes;
  }
  settled_ = acknowledged_ = recent_bytes_;
  written_ = settled_ + record.unsettled.bytes.size() + begun;
  frame_count_ = record.settled;
  largest_window_ = record.window;
  if (record.uncovered_by_fin) fin_covers_ = written_ - *record.uncovered_by_fin;
  push_back(marks_, {wire_end_of(channel), written_});
  FrameQueue unsettled;
  unsettled.restore(record.unsettled);
  keep(std::move(unsettled));
}

}  // namespace culvert
