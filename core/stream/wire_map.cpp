#include "core/stream/wire_map.h"

#include <algorithm>

namespace culvert {
namespace {

uint32_t wire_end_of(const Channel& channel) { return channel.written() + static_cast<uint32_t>(channel.backlog()); }

}  // namespace

void WireMap::add(const Channel& channel, uint32_t wire_start, size_t bytes) {
  const uint32_t wire_end = wire_end_of(channel);
  if (!channel.encrypts()) {
    if (!marks_.empty() && marks_.back().on_wire == wire_start && !marks_.back().ends_record) marks_.pop_back();
    return push_back(marks_, {wire_end, false, written_ += bytes});
  }
  const size_t records = (bytes + Channel::kTlsRecordSize - 1) / Channel::kTlsRecordSize;
  const size_t overhead = (std::max<size_t>(wire_end - wire_start, bytes) - bytes) / records;
  while (bytes > 0) {
    const size_t size = std::min(bytes, Channel::kTlsRecordSize);
    wire_start += static_cast<uint32_t>(size + overhead);
    push_back(marks_, {wire_start, true, written_ += size});
    bytes -= size;
  }
}

// A peer can read nothing of a TLS record until it has all of it.
uint64_t WireMap::offset_at(uint32_t on_wire) const {
  uint64_t offset = acknowledged_;
  for (const Mark& mark : marks_) {
    const int64_t missing = static_cast<int32_t>(mark.on_wire - on_wire);  // places on the wire wrap around
    if (missing > 0) return mark.ends_record ? offset : mark.offset - std::min<uint64_t>(missing, mark.offset - offset);
    offset = mark.offset;
  }
  return offset;
}

void WireMap::acknowledge(uint32_t on_wire) {
  acknowledged_ = offset_at(on_wire);
  while (!marks_.empty() && marks_.front().offset <= acknowledged_) marks_.pop_front();
}

void WireMap::acknowledge_all() {
  marks_.clear();
  acknowledged_ = written_;
}

std::vector<MarkRecord> WireMap::save(const Channel& channel) const {
  std::vector<MarkRecord> marks;
  if (std::ranges::none_of(marks_, &Mark::ends_record)) return marks;
  uint64_t offset = acknowledged_;
  for (const Mark& mark : marks_) {
    marks.push_back(
        {mark.offset - std::exchange(offset, mark.offset), wire_end_of(channel) - mark.on_wire, mark.ends_record});
  }
  return marks;
}

void WireMap::restore(const Channel& channel, uint64_t acknowledged, uint64_t written,
                      std::span<const MarkRecord> marks) {
  const uint32_t wire_end = wire_end_of(channel);
  written_ = written;
  acknowledged_ = marks.empty() ? acknowledged : written;
  if (marks.empty()) return push_back(marks_, {wire_end, false, written});
  for (const MarkRecord& mark : marks) acknowledged_ -= mark.bytes;
  uint64_t offset = acknowledged_;
  for (const MarkRecord& mark : marks)
    push_back(marks_, {wire_end - mark.behind, mark.ends_record, offset += mark.bytes});
}

}  // namespace culvert
