#include "core/outlet/mirror.h"

#include "core/upstream/link_set.h"

namespace culvert {
namespace {

constexpr Duration kMirrorRest = 1s;
constexpr Duration kMirrorLinger = 5s;

}  // namespace

// Messages may go on to another server. Bytes stay with one, since a stream with a gap in it would mislead.
class Mirror::Sender final : public Actor {
 public:
  Sender(OutletClient& client, const OutletConfig& config)
      : Actor(client.context),
        route_(config.route.lock()),
        config_(config),
        links_(*this, *config.upstream,
               {.payload = config.has_messages ? LinkPolicy::Payload::messages : LinkPolicy::Payload::bytes,
                .origin = client.origin(*config.upstream),
                .keepalive = config.keepalive,
                .rest = config.has_messages ? kMirrorRest : kOff,
                .linger = kMirrorLinger,
                .retires = config.has_messages,
                .filler = config.filler,
                .waits_in_line = false,
                .timed_replies = config.timed_replies,
                .make_link = [this](LinkSet& set) { return std::make_unique<MirrorLink>(set, *this); }}) {
    context.mirrors.push_back(*this);
    wake();
  }

  void take(const Batch& batch) {
    if (batch.wire.empty() || is_cut_off_) return;
    if (links_.backlog() >= kMostUnsent) {
      if (!config_.has_messages) return give_up(LossReason::mirror);
      links_.count_lost(batch.sizes.size(), LossReason::mirror);
      return count(batch.sizes.size());
    }
    const auto size = static_cast<uint32_t>(batch.wire.size());
    links_.send({batch.wire, config_.has_messages ? batch.sizes : std::span(&size, 1)});
    context.scheduler.wake_last(*this);
  }

  void finish() {
    ends_at_ = now() + kMirrorLinger;
    wake();
  }

  void run() override {
    const bool is_finished = ends_at_ != kNever;
    links_.advance();
    // Bytes are mirrored from the start, so that the server can speak first; messages as they come.
    const bool needs_link = !links_.queue().empty() || (!config_.has_messages && !is_finished);
    if (is_cut_off_) {
      give_up(LossReason::mirror);
    } else if (needs_link && links_.connect()) {
      note_lost(links_.discard_queue(LossReason::mirror));  // a retired link still delivers what it has
    }
    links_.send_queued();
    if (is_finished && links_.queue().empty()) links_.finish();
    links_.flush();
    if (!is_finished) return;
    if (now() < ends_at_ && !(links_.links().empty() && links_.queue().empty())) return wake_at(ends_at_);
    close(LossReason::mirror);
    delete this;
  }

  void recover(const std::exception& /*error*/) override { shed(); }
  void review() override { links_.review(); }
  Holding holding() const override { return Holding::of_client(links_.held()); }
  void shed() override {
    give_up(LossReason::memory_limit);
    wake();
  }
  void terminate() override { close(LossReason::shutdown); }

  Mobility mobility() const { return links_.mobility(); }

  void save(OutletRecord& record) {
    links_.save(record);
    record.cut_off = is_cut_off_;
  }

  void restore(OutletRecord& record) {
    is_cut_off_ = record.cut_off;
    links_.restore(record);
  }

 private:
  class MirrorLink final : public Link {
   public:
    MirrorLink(LinkSet& set, Sender& sender) : Link(set), sender_(sender) {}

   private:
    // Another link would begin in the middle of the stream.
    void after_read() override {
      const bool has_ended = channel_.has_hung_up() || channel_.input() != InputState::open;
      if (has_ended && state() != State::closing) sender_.cut_off_bytes();
    }
    void settle(Settlement& /*settlement*/, const CloseCause& cause) override {
      if (cause.reason != CloseReason::closed) sender_.cut_off_bytes();
    }

    Sender& sender_;
  };

  void give_up(LossReason reason) {
    links_.reset({CloseReason::local_error}, reason);
    note_lost(links_.discard_queue(reason));
  }

  // A stream of bytes that has a gap at its end must not look complete.
  void close(LossReason reason) {
    if (!config_.has_messages && links_.backlog() > 0) return give_up(reason);
    links_.close({}, reason);
    if (const size_t frames = links_.discard_queue(reason)) note_lost(frames);
  }

  void note_lost(size_t frames) { config_.has_messages ? count(frames) : cut_off_bytes(); }

  void cut_off_bytes() {
    if (!config_.has_messages && !std::exchange(is_cut_off_, true)) count(1);
  }

  void count(size_t lost) { config_.counters(context.worker, config_.spec.source).mirror_dropped += lost; }

  std::shared_ptr<const Route> route_;
  const OutletConfig& config_;
  LinkSet links_;
  TimePoint ends_at_ = kNever;
  bool is_cut_off_ = false;
};

Mirror::Mirror(OutletClient& client, const OutletConfig& its_config)
    : Outlet(its_config), sender_(*new Sender(client, its_config)) {}

Mirror::~Mirror() { sender_.finish(); }

void Mirror::take(const Batch& batch) { sender_.take(batch); }

Placement Mirror::placement() const { return {sender_.mobility()}; }

void Mirror::save(OutletRecord& record) { sender_.save(record); }

void Mirror::restore(OutletRecord& record) { sender_.restore(record); }

}  // namespace culvert
