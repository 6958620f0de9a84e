#include "core/upstream/waiting_keys.h"

#include <algorithm>
#include <boost/container/flat_set.hpp>

#include "core/upstream/dealer.h"

namespace culvert {
namespace {

constexpr Duration kReturnCheck = 100ms;
constexpr size_t kLongestKeyRun = 64;  // a link may take only a few of them

}  // namespace

std::pair<size_t, Batch> WaitingKeys::first_run(const Batch& frames, FrameTag common) const {
  const auto owner_at = [&](size_t index) {
    const FrameTag tag = merged(frames.tag_of(index), common);
    return set_.view().owner_of(tag.has_key ? tag.key : set_.policy().origin.key);
  };
  const size_t member = owner_at(0);
  size_t length = 1;
  while (length < std::min(frames.sizes.size(), kLongestKeyRun) && owner_at(length) == member) ++length;
  return {member, head_of(frames, length)};
}

void WaitingKeys::count() {
  // A drain moves keys before it is followed by review().
  const auto is_drained = [this](const auto& entry) {
    return entry.first != UpstreamView::kNoMember && set_.view().servers[entry.first].server->drain != Drain::no;
  };
  if (is_current() && std::ranges::none_of(bytes_, is_drained)) return;
  bytes_.clear();
  for (Batch rest = set_.queue().view(); !rest.sizes.empty();) {
    const auto [member, run] = first_run(rest, {});
    bytes_[member] += run.wire.size();
    rest = tail_of(rest, run.sizes.size());
  }
  counted_ = size();
  has_room_ = bytes_.empty();
}

bool WaitingKeys::is_out(size_t member) {
  return member == UpstreamView::kNoMember || !set_.can_take(member, Tier::primary);
}

bool WaitingKeys::holds(size_t member) {
  count();
  return bytes_.contains(member);
}

bool WaitingKeys::awaits_return() {
  count();
  return std::ranges::any_of(bytes_, [this](const auto& entry) { return is_out(entry.first); });
}

size_t WaitingKeys::offer(const Batch& frames, FrameTag common) {
  Batch rest = tail_of(frames, set_.queue().empty() ? Dealer(set_, common).deal(frames) : 0);
  if (!rest.sizes.empty()) count();
  while (!rest.sizes.empty()) {
    const auto [member, run] = first_run(rest, common);
    size_t taken = 0;
    if (!is_out(member)) {
      if (!bytes_.contains(member)) taken = Dealer(set_, common).deal(run);
    } else if (!set_.policy().is_queued && bytes_[member] < kMostBytes) {
      set_.queue().push(run, common);
      bytes_[member] += run.wire.size();
      counted_ = size();
      taken = run.sizes.size();
      set_.actor().wake_at(set_.actor().now() + kReturnCheck);
    }
    rest = tail_of(rest, taken);
    if (taken < run.sizes.size()) break;
  }
  return frames.sizes.size() - rest.sizes.size();
}

void WaitingKeys::send_queued() {
  count();
  boost::container::flat_set<size_t> stopped;
  for (const auto& [member, bytes] : bytes_) {
    if (is_out(member) || !set_.link_to(member)) stopped.insert(member);
  }
  if (stopped.empty() && bytes_.size() == 1) {
    FrameQueue& queue = set_.queue();
    queue.pop(Dealer(set_).deal(queue.view()));
    queue.empty() ? bytes_.clear() : void(bytes_.begin()->second = queue.bytes());
    counted_ = size();
  } else if (stopped.size() < bytes_.size()) {
    FrameQueue kept;
    for (Batch rest = set_.queue().view(); !rest.sizes.empty();) {
      const auto [member, run] = first_run(rest, {});
      const size_t taken = stopped.contains(member) ? 0 : Dealer(set_).deal(run);
      if (taken < run.sizes.size()) {
        stopped.insert(member);
        kept.push(tail_of(run, taken));
      }
      rest = tail_of(rest, run.sizes.size());
    }
    set_.queue() = std::move(kept);
    count();
  }
  has_room_ = std::ranges::all_of(
      bytes_, [this](const auto& entry) { return entry.second < kMostBytes && is_out(entry.first); });
  if (!bytes_.empty()) set_.actor().wake_at(set_.actor().now() + kReturnCheck);
}

}  // namespace culvert
