#pragma once

#include "core/connection/route.h"
#include "core/stream/frame_queue.h"
#include "core/upstream/dialer.h"

namespace culvert {

// The copy that one `mirror` stage sends for one connection. It never holds that connection up, and outlives it for
// long enough to deliver the rest.
class MirrorFeed final : public Actor {
 public:
  struct Finisher {
    void operator()(MirrorFeed* mirror) const { mirror->finish(); }
  };
  using Handle = std::unique_ptr<MirrorFeed, Finisher>;

  // `index` is into Route::mirrors.
  MirrorFeed(WorkerContext& home, std::shared_ptr<const Route> route, size_t index, const Origin& origin);

  void run() override;
  void recover(const std::exception& /*error*/) override { give_up(); }
  size_t held() const override { return frames_.held() + link_.channel.held(); }
  void shed() override { give_up(); }

  void take(const Batch& batch);

  Mobility mobility() const { return link_.mobility(); }
  MirrorRecord save();
  void restore(MirrorRecord& record);

 private:
  Direction direction() const;
  bool has_messages() const { return route_->pipeline(direction()).spec().decode.has_value(); }
  Upstream& upstream() const { return *route_->mirrors[index_]; }
  void connect();
  void relay();
  void finish();
  void give_up();
  void count_lost(size_t messages);

  std::shared_ptr<const Route> route_;
  size_t index_;
  Origin origin_;
  Link link_;
  std::optional<Dialer> dialer_;
  FrameQueue frames_;
  TimePoint rests_until_{};
  TimePoint ends_at_ = kNever;
  bool is_cut_off_ = false;  // bytes with a gap in them would mislead
};

}  // namespace culvert
