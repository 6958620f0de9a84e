#include "core/outlet/spread.h"

namespace culvert {
namespace {

constexpr size_t kMostGathered = 64 * kKiB;
constexpr size_t kMostUnwritten = 64 * kKiB;

}  // namespace

class Spread::SpreadLink final : public Link {
 public:
  // A client's admission pays for one descriptor besides its own.
  SpreadLink(LinkSet& set, Spread& outlet) : Link(set), outlet_(outlet), charge_(set.links().empty() ? 0 : 1) {
    outlet_.config().budget->in_use += charge_;
  }
  ~SpreadLink() override { outlet_.config().budget->release(charge_); }

 private:
  const Pipeline* reply_cutter() const override {
    return outlet_.client_.wants_replies() && !outlet_.config().spec.is_one_way() ? &*outlet_.config().cutter : nullptr;
  }

  Pause sink_blocked() override { return outlet_.client_.replies_blocked(outlet_.config()); }

  void take_output(size_t received, const RunResult& result) override {
    // A part of a reply shows that the server is not idle.
    if (received > 0 && result.out.wire.empty()) outlet_.client_.take_replies(outlet_.config(), {});
    time_replies(result.out.sizes.size());
    outlet_.gather(result.out);
    echo(result.keep_alives);
    if (!result.out.wire.empty()) note_proof();
    // Where each request gets one reply, those that have theirs are neither lost nor worth a retry.
    reply_count_ += result.out.sizes.size();
    const Protocol* protocol = outlet_.config().protocol;
    if (protocol && protocol->id && reply_count_ == frames_taken()) note_all_answered();
    if (!result.bad) return;
    WorkerContext& context = actor().context;
    CloseCause cause =
        note_bad_frame(outlet_.config().counters(context.worker, Direction::reply), Direction::reply, *result.bad);
    if (result.bad->is_script_error) return outlet_.client_.close_after_replies(std::move(cause), false);
    log::warn("connection {}: leaving server {} of upstream {}: {}", outlet_.client_.id, server().label(),
              set_.upstream().name, cause.detail);
  }

  Spread& outlet_;
  size_t charge_;
  uint64_t reply_count_ = 0;
};

Spread::Spread(OutletClient& client, const OutletConfig& its_config)
    : Outlet(its_config), client_(client), links_(client, *config().upstream, link_policy()) {}

Spread::~Spread() { close({CloseReason::local_error}, true); }

LinkPolicy Spread::link_policy() {
  const bool is_one_way = config().spec.is_one_way();
  const bool spreads = config().spec.mode == Mode::spread;
  return {.topology = spreads ? LinkPolicy::Topology::per_server : LinkPolicy::Topology::single,
          .spreads = spreads,
          .origin = client_.origin(*config().upstream),
          .keepalive = config().keepalive,
          .linger = is_one_way ? LinkPolicy::kOneWayLinger : kOff,
          .filler = config().filler,
          .is_patient = is_one_way,
          .queue_timeout = config().spec.queue_timeout,
          .timed_replies = config().timed_replies,
          .make_link = [this](LinkSet& set) { return std::make_unique<SpreadLink>(set, *this); },
          .may_dial = [this] { return has_descriptor(); }};
}

bool Spread::has_descriptor() const {
  if (links_.links().empty() || config().budget->has_spare()) return true;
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
  links_.set_policy(link_policy());
  links_.review();
}

void Spread::gather(const Batch& replies) {
  if (!replies.sizes.empty() && gathered_.bytes() + replies.wire.size() <= kMostGathered) {
    gathered_.push(replies);
  } else if (!replies.wire.empty()) {
    pass_on_gathered();
    client_.take_replies(config(), replies);
  }
}

void Spread::pass_on_gathered() {
  if (!gathered_.empty()) client_.take_replies(config(), std::exchange(gathered_, {}).view());
}

// Each dial takes over the whole queue, and a single link takes all that it is given, so neither shows that there is
// room.
Pause Spread::blocked() const {
  if (links_.holds_back_frames()) return links_.pause();
  const bool takes_all = !links_.policy().spreads || links_.pause() == Pause::connecting;
  return takes_all && links_.backlog() >= kMostUnwritten ? links_.pause() : Pause::none;
}

void Spread::take(const Batch& requests) {
  links_.send(requests, {.may_retry = config().spec.retry == Retry::always});
  write();
}

void Spread::write() {
  if (is_finished_ && links_.queue().empty()) links_.finish();
  links_.flush();
  const bool has_expired = links_.expire();
  links_.count_waiting_clients(links_.is_in_line() || links_.has_keys_waiting() ? 1 : 0);
  if (!has_expired) return;
  client_.wake();
  if (config().spec.is_one_way()) return;
  client_.close_after_replies({CloseReason::queue_timeout, Party::culvert, "no server took a message in time"}, false);
}

bool Spread::awaits_server() const {
  return client_.replies_blocked(config()) == Pause::none && links_.undelivered() > 0;
}

void Spread::close(const CloseCause& cause, bool /*reset*/) {
  links_.close(cause, loss_reason_of(cause.reason));
  links_.discard_queue(loss_reason_of(cause.reason));
}

void Spread::finish(bool /*close_notify*/) {
  if (!std::exchange(is_finished_, true)) write();
}

}  // namespace culvert
