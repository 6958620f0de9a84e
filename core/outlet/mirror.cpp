#include "core/outlet/mirror.h"

namespace culvert {
namespace {

constexpr size_t kMostUnsentCopies = 4 * kMiB;
constexpr Duration kMirrorRest = 1s;
constexpr Duration kMirrorLinger = 5s;

}  // namespace

MirrorFeed::MirrorFeed(WorkerContext& home, std::shared_ptr<const Route> route, size_t index, const Origin& origin)
    : Actor(home), route_(std::move(route)), index_(index), origin_(origin), link_(*this) {
  context.mirrors.push_back(*this);
  wake();
}

Direction MirrorFeed::direction() const {
  return index_ < route_->pipeline(Direction::request).mirrors().size() ? Direction::request : Direction::reply;
}

void MirrorFeed::take(const Batch& batch) {
  if (batch.wire.empty() || is_cut_off_) return;
  if (frames_.bytes() >= kMostUnsentCopies || now() < rests_until_) {
    return has_messages() ? count_lost(batch.sizes.size()) : give_up();
  }
  const auto size = static_cast<uint32_t>(batch.wire.size());
  frames_.push({batch.wire, has_messages() ? batch.sizes : std::span(&size, 1)});
  context.scheduler.wake_last(*this);
}

void MirrorFeed::run() {
  const bool is_finished = ends_at_ != kNever;
  // Bytes are mirrored from the start, so that the server can speak first; messages as they come.
  const bool is_needed = !frames_.empty() || (!has_messages() && !is_cut_off_ && !is_finished);
  if (!link_.is_up() && is_needed) connect();
  if (link_.is_up()) relay();
  if (!is_finished) return;
  if (now() < ends_at_ && (link_.is_up() || !frames_.empty())) return wake_at(ends_at_);
  if (!frames_.empty()) give_up();
  link_.close(false);
  delete this;
}

void MirrorFeed::connect() {
  if (!dialer_) dialer_.emplace(upstream(), origin_, route_->settings.keepalive);
  if (dialer_->advance(link_)) give_up();
  if (link_.is_up()) dialer_.reset();
}

void MirrorFeed::relay() {
  Channel& channel = link_.channel;
  channel.flush();
  channel.discard();
  const UpstreamView& view = *upstream().view(context.worker);
  const bool is_done = channel.is_finished() && channel.backlog() == 0;
  if (channel.input() != InputState::open && is_done) return link_.close(false);
  if (channel.input() != InputState::open || channel.failed() || view.evicts(*link_.server(), now())) return give_up();
  frames_.write_to(channel);
  if (!frames_.empty()) return;
  if (ends_at_ != kNever) {
    channel.finish(true);
    channel.flush();
  } else if (has_messages() && !view.keeps(*link_.server()) && channel.backlog() == 0) {
    link_.close(false);
  }
}

void MirrorFeed::finish() {
  ends_at_ = now() + kMirrorLinger;
  wake();
}

void MirrorFeed::give_up() {
  if (has_messages()) {
    count_lost(frames_.count());
    rests_until_ = now() + kMirrorRest;
  } else if (!std::exchange(is_cut_off_, true)) {
    count_lost(1);
  }
  frames_.clear();
  link_.close(true);
  dialer_.reset();
  wake();
}

void MirrorFeed::count_lost(size_t messages) {
  route_->listener->share(context.worker).counters.flows[static_cast<size_t>(direction())].mirror_dropped += messages;
}

MirrorRecord MirrorFeed::save() {
  MirrorRecord record{.waiting = std::exchange(frames_, {}).save(), .cut_off = is_cut_off_};
  if (link_.is_up()) record.link = link_.release();
  link_.close(false);
  return record;
}

void MirrorFeed::restore(MirrorRecord& record) {
  if (record.link) link_.adopt(*record.link, *upstream().view(context.worker));
  frames_.restore(record.waiting);
  is_cut_off_ = record.cut_off;
}

}  // namespace culvert
