#include "core/upstream/dealer.h"

#include <algorithm>

namespace culvert {
namespace {

constexpr Duration kDealRetry = 100ms;
constexpr size_t kFewestRounds = 16;
constexpr size_t kLongestRun = 64;
constexpr size_t kFewServers = 16;
constexpr size_t kRunForMany = 128;

}  // namespace

size_t Dealer::deal(const Batch& frames) {
  const LinkPolicy& policy = set_.policy();
  // Otherwise the first link to open would get all that has been waiting.
  const bool waits = policy.is_queued && policy.spreads && std::ranges::any_of(set_.links(), &Link::is_about_to_open);
  const size_t dealt = waits ? 0 : policy.spreads ? spread(frames) : deal_bursts(frames);
  if (dealt < frames.sizes.size()) set_.actor().wake_at(set_.actor().now() + kDealRetry);
  return dealt;
}

// Frames in a row with one key go to one link.
size_t Dealer::deal_bursts(const Batch& frames) {
  const bool has_keys = set_.view().spec->balance == Balance::hash && !frames.tags.empty();
  Batch rest = frames;
  while (!rest.sizes.empty()) {
    const auto key_at = [&](size_t index) { return key_of(merged(rest.tag_of(index), common_)); };
    size_t burst = has_keys ? 1 : rest.sizes.size();
    while (burst < rest.sizes.size() && key_at(burst) == key_at(0)) ++burst;
    Link* link = set_.pick(key_at(0));
    const size_t taken = link ? link->push(head_of(rest, burst), common_) : 0;
    rest = tail_of(rest, taken);
    if (taken < burst) break;
  }
  return frames.sizes.size() - rest.sizes.size();
}

Link* Dealer::chosen(size_t member) const {
  const LinkSet::Slot* slot = set_.find_slot(member);
  return slot && slot->deal == number_ ? slot->chosen : nullptr;
}

Link* Dealer::choose(size_t member, size_t expected_bytes) {
  Link* link = set_.link_to(member);
  if (!link) return nullptr;
  if (link->allowance() != SIZE_MAX) return link;  // it must be asked for each frame
  link->frames_.reserve(expected_bytes);
  LinkSet::Slot& slot = set_.slot_of(member);
  slot.deal = number_;
  return slot.chosen = link;
}

Link* Dealer::next_link(RotationCursor& cursor, FrameTag tag, size_t expected_bytes) {
  const auto accepts = [this](size_t member) { return chosen(member) || set_.can_take(member, tier_); };
  const size_t member = set_.choose(cursor, key_of(tag), accepts);
  if (member == UpstreamView::kNoMember) return nullptr;
  Link* link = chosen(member);
  return link ? link : choose(member, expected_bytes);
}

size_t Dealer::spread(const Batch& frames) {
  const UpstreamView& view = set_.view();
  const size_t count = frames.sizes.size();
  const size_t servers = std::max<size_t>(view.servers.members().size(), 1);
  const bool counts_frames = view.spec->link && view.spec->link->max_requests;
  const bool takes_turns = view.spec->balance == Balance::round_robin && !counts_frames;
  tier_ = set_.tier();
  if (takes_turns && servers > kFewServers && count >= kRunForMany && count < kRunForMany * servers) {
    return spread_to_some(frames);
  }

  // A large batch takes its whole rounds in runs, each of which is one copy. Every server's share stays the same.
  const size_t round = std::max<size_t>(view.servers.round_length(), 1);
  const size_t run = takes_turns ? std::clamp<size_t>(count / (kFewestRounds * round), 1, kLongestRun) : 1;
  const size_t in_runs = run == 1 ? 0 : count - count % (run * round);
  const size_t share = frames.wire.size() / servers;
  RotationCursor cursor(set_.upstream().rotation, in_runs / run + count - in_runs);
  Batch rest = frames;
  const char* frame = frames.wire.data();
  for (size_t index = 0; index < count;) {
    const FrameTag tag = merged(frames.tag_of(index), common_);
    Link* link = next_link(cursor, tag, share);
    if (!link) return index;
    if (index < in_runs) {
      link->frames_.push(head_of(rest, run), common_);
      rest = tail_of(rest, run);
      frame = rest.wire.data();
      index += run;
    } else {
      link->frames_.push({frame, frames.sizes[index]}, tag);
      frame += frames.sizes[index++];
    }
  }
  return count;
}

// A write costs as much as a hundred frames, so a batch that would give each of many servers only a few goes to some of
// them. The next batch, of any client, completes the last run, which keeps the shares equal.
size_t Dealer::spread_to_some(const Batch& frames) {
  const size_t count = frames.sizes.size();
  const uint64_t first = set_.upstream().frames_in_runs.fetch_add(count, std::memory_order_relaxed);
  RotationCursor cursor(set_.upstream().rotation);
  Batch rest = frames;
  while (!rest.sizes.empty()) {
    const uint64_t place = first + count - rest.sizes.size();
    cursor.insert(place / kRunForMany % set_.view().servers.round_length());
    Link* link = next_link(cursor, common_, 0);
    if (!link) break;
    const size_t run = std::min({kRunForMany - place % kRunForMany, rest.sizes.size(), link->allowance()});
    if (run == 0) break;
    link->frames_.push(head_of(rest, run), common_);
    rest = tail_of(rest, run);
  }
  return count - rest.sizes.size();
}

size_t Dealer::overfill(const Batch& frames) {
  const UpstreamView& view = set_.view();
  const bool is_paced = view.limits.request_gap != Duration::zero();
  if (!set_.is_shared() || view.spec->balance != Balance::hash || set_.policy().is_queued || is_paced) return 0;
  const char* frame = frames.wire.data();
  for (size_t index = 0; index < frames.sizes.size(); frame += frames.sizes[index++]) {
    const FrameTag tag = frames.tag_of(index);
    const std::optional<size_t> member = set_.pick_member(key_of(tag));
    if (!member) return index;
    Link* open = nullptr;
    for (Link& link : set_.slot_of(*member).links) open = link.state() == Link::State::open ? &link : open;
    if (!open || open->allowance() == 0) return index;
    open->frames_.push({frame, frames.sizes[index]}, tag);
  }
  return frames.sizes.size();
}

}  // namespace culvert
