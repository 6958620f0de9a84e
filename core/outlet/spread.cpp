#include "core/outlet/spread.h"

#include <algorithm>

namespace culvert {
namespace {

constexpr size_t kMostGathered = 64 * kKiB;
constexpr Duration kLoadSampleLife = 1ms;

}  // namespace

class Spread::SpreadLink final : public Link {
 public:
  // A client's admission pays for one descriptor besides its own.
  SpreadLink(LinkSet& set, Spread& outlet) : Link(set), outlet_(outlet), charge_(set.links().empty() ? 0 : 1) {
    outlet_.config.budget->in_use += charge_;
  }
  ~SpreadLink() override { outlet_.config.budget->release(charge_); }

  size_t load() override {
    if (actor().now() >= sampled_ + kLoadSampleLife) {
      sampled_ = actor().now();
      in_kernel_ = undelivered() - frames_.bytes();
    }
    return in_kernel_ + frames_.bytes();
  }

 private:
  const Pipeline* reply_cutter() const override {
    return outlet_.client_.wants_replies() ? &*outlet_.config.cutter : nullptr;
  }

  Pause sink_blocked() override { return outlet_.client_.replies_blocked(outlet_.config); }

  void take_output(size_t /*received*/, const RunResult& result) override {
    outlet_.gather(result.out);
    if (!result.keep_alives.empty() && takes_frames()) frames_.push(result.keep_alives);
    if (!result.bad) return;
    fail(note_bad_frame(outlet_.config.counters(actor().context.worker, Direction::reply), Direction::reply,
                        *result.bad));
  }

  void after_write() override { has_written_ = true; }

  void lost(const CloseCause& cause) override {
    if (!has_written_) return;
    log::warn(
        "connection {}: lost server {} of upstream {} ({}); messages already sent to it may be lost, the rest go "
        "to other servers",
        outlet_.client_.id, server().name, set_.upstream().name,
        cause.detail.empty() ? name_of(cause.reason) : cause.detail);
  }

  Spread& outlet_;
  size_t charge_;
  TimePoint sampled_{};
  size_t in_kernel_ = 0;
  bool has_written_ = false;
};

Spread::Spread(OutletClient& client, const OutletConfig& its_config)
    : Outlet(its_config),
      client_(client),
      links_(client, *config.upstream,
             {.topology = LinkPolicy::Topology::per_server,
              .origin = client.origin(*config.upstream),
              .keepalive = config.keepalive,
              .filler = config.filler,
              .make_link = [this](LinkSet& set) { return std::make_unique<SpreadLink>(set, *this); },
              .may_dial = [this] { return has_descriptor(); }}) {}

bool Spread::has_descriptor() const {
  if (links_.links().empty() || config.budget->has_spare()) return true;
  if (client_.context.local_faults.allows(client_.now())) {
    log::warn("upstream {}: near the descriptor limit, so clients keep to the servers that they have", name());
  }
  return false;
}

void Spread::advance() {
  links_.advance();
  pass_on_gathered();
  write();
  if (links_.queue().empty()) return;
  links_.send_queued();
  write();
}

// A reload may have given the upstream `proxy_protocol`.
void Spread::review() {
  links_.set_origin(client_.origin(*config.upstream));
  links_.review();
}

void Spread::gather(const Batch& replies) {
  if (!replies.sizes.empty() && gathered_.bytes() + replies.wire.size() <= kMostGathered) {
    gathered_.push(replies);
  } else if (!replies.wire.empty()) {
    pass_on_gathered();
    client_.take_replies(config, replies);
  }
}

void Spread::pass_on_gathered() {
  if (!gathered_.empty()) client_.take_replies(config, std::exchange(gathered_, {}).view());
}

Pause Spread::blocked() const {
  if (links_.queue().empty()) return Pause::none;
  return std::ranges::any_of(links_.links(), &Link::is_up) ? Pause::backlog : Pause::connecting;
}

void Spread::take(const Batch& requests) {
  links_.send(requests);
  write();
}

void Spread::write() {
  if (is_finished_) links_.finish();
  links_.flush();
}

void Spread::finish(bool /*close_notify*/) {
  if (!std::exchange(is_finished_, true)) write();
}

}  // namespace culvert
