#include "core/connection/reply_sequencer.h"

#include <algorithm>

namespace culvert {
namespace {

constexpr size_t kMostEarlyBytes = 256 * kKiB;  // of each source
constexpr size_t kMostRuns = 64 * kKiB;

}  // namespace

void ReplySequencer::expect(std::span<const ReplyRun> runs) {
  for (const ReplyRun& run : runs) {
    sources_[run.source].owed += run.count;
    if (!order_.empty() && order_.back().source == run.source && order_.back().count <= UINT32_MAX - run.count) {
      order_.back().count += run.count;
      continue;
    }
    if (order_.full()) order_.set_capacity(std::max<size_t>(2 * order_.capacity(), 8));
    order_.push_back(run);
  }
}

void ReplySequencer::expect_in_all(uint32_t source, size_t count) {
  const size_t owed = sources_[source].owed;
  if (count > owed) expect(std::array{ReplyRun{source, static_cast<uint32_t>(count - owed)}});
}

void ReplySequencer::add(uint32_t source, const Batch& replies) {
  const size_t count = replies.sizes.size();
  Source& from = sources_[source];
  if (count > from.owed) expect_in_all(source, count);
  from.owed -= count;
  from.early.push({replies.wire, replies.sizes});
}

void ReplySequencer::add_interim(uint32_t source, const Batch& reply) {
  Source& from = sources_[source];
  size_t answered = from.early.count();
  for (ReplyRun& run : order_) {
    if (run.source != source) continue;
    if (answered < run.count) {
      ++run.count;
      ++from.owed;
      break;
    }
    answered -= run.count;
  }
  add(source, reply);
}

void ReplySequencer::note_arrival(uint32_t source, TimePoint now) {
  Source& from = sources_[source];
  if (!from.early.empty()) push_back(from.arrivals, {from.released + from.early.count(), now});
}

std::optional<TimePoint> ReplySequencer::arrival(uint32_t source, size_t count) const {
  const Source& from = sources_.at(source);
  for (const Arrival& noted : from.arrivals) {
    if (noted.through >= from.released + count) return noted.time;
  }
  return std::nullopt;
}

void ReplySequencer::Source::pop(size_t count) {
  early.pop(count);
  released += count;
  while (!arrivals.empty() && arrivals.front().through <= released) arrivals.pop_front();
}

// The source whose turn it is never has early replies for long, so it is never stopped.
bool ReplySequencer::is_ahead(uint32_t source) const {
  const auto found = sources_.find(source);
  return found != sources_.end() && found->second.early.bytes() >= kMostEarlyBytes;
}

bool ReplySequencer::is_full() const { return order_.size() >= kMostRuns || is_ahead(ReplyRun::kStages); }

size_t ReplySequencer::held() const {
  size_t bytes = 0;
  for (const auto& entry : sources_) bytes += entry.second.early.held();
  return bytes;
}

bool ReplySequencer::awaits(uint32_t source) const {
  const auto found = sources_.find(source);
  return found != sources_.end() && found->second.owed > 0;
}

bool ReplySequencer::has_turns(uint32_t source) const {
  const auto found = sources_.find(source);
  return found != sources_.end() && found->second.has_turns();
}

uint32_t ReplySequencer::first_unused_source() const {
  const auto end = sources_.lower_bound(ReplyRun::kStages);
  return end == sources_.begin() ? 0 : std::prev(end)->first + 1;
}

void ReplySequencer::renumber(const std::function<uint32_t(uint32_t)>& number_of) {
  for (ReplyRun& run : order_) run.source = number_of(run.source);
  for (auto& [source, from] : std::exchange(sources_, {})) {
    if (from.has_turns()) sources_.emplace(number_of(source), std::move(from));
  }
}

SequencerRecord ReplySequencer::save() const {
  SequencerRecord record{.order = {order_.begin(), order_.end()}};
  for (const auto& [source, from] : sources_) {
    if (!from.early.empty()) record.early.push_back({source, from.early.save()});
  }
  return record;
}

void ReplySequencer::restore(const SequencerRecord& record) {
  expect(record.order);
  for (const EarlyRepliesRecord& early : record.early) add(early.source, {early.frames.bytes, early.frames.sizes});
}

}  // namespace culvert
