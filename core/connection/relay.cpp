#include "core/connection/relay.h"

#include <cassert>

#include "core/connection/route_change.h"

namespace culvert {
namespace {

constexpr Duration kRetiredCheck = 10ms;
constexpr size_t kLargeState = 16 * kKiB;

}  // namespace

// One direction, as its flow sees it: counts what comes out of the pipeline and sends it on.
class Relay::Sink final : public FlowSink, public ClientFields, public MessageObserver {
 public:
  // `source` is null for replies that were read elsewhere.
  Sink(Relay& relay, Direction direction, Channel* source)
      : ClientFields(relay.client_, relay.owner().id), relay_(relay), direction_(direction), source_(source) {}

  FlowContext context() {
    OutletClient& owner = relay_.owner();
    ListenerStats::PerWorker& stats = relay_.stats();
    return {.actor = owner,
            .pipeline = relay_.route_->pipelines[direction_],
            .workspace = owner.context.workspaces.by_direction[direction_],
            .sink = *this,
            .splice_to = is_request() ? relay_.outlets_.channel() : reply_channel(),
            .owner = this,
            .observer = stats.taps.empty() ? nullptr : this,
            .counters = &stats.counters.flow(direction_),
            .awaits_new_steps = relay_.awaits_new_steps(direction_)};
  }

  Pause sink_blocked() override {
    // A peer may send keep-alives without reading their echoes.
    bool& has_unsent = relay_.has_unsent_keep_alive_[direction_];
    has_unsent = has_unsent && source_->backlog() > 0;
    if (has_unsent) return Pause::backlog;
    const bool writes_to_client = !is_request() || relay_.route_->answers;
    if (const size_t backlog = writes_to_client ? relay_.client_.channel.backlog() : 0; backlog > 0) {
      if (!is_request() || !relay_.has_session() || backlog > kLongestUnreadPipeline) return Pause::backlog;
    }
    return is_request() ? relay_.outlets_.blocked() : relay_.outlets_.reply_copies_blocked();
  }

  void take_output(size_t received, const RunResult& result) override {
    if (is_request()) {
      relay_.send_requests(result);
    } else if (Channel* client = reply_channel()) {
      client->send(result.out.wire);
    }
    if (source_ && !result.keep_alives.empty()) {
      source_->send(result.keep_alives);
      relay_.has_unsent_keep_alive_[direction_] = true;
    }
    for (const auto& [index, batch] : result.others) {
      Outlet& outlet = relay_.outlet(index);
      outlet.take(batch);
      if (outlet.config().traits.answers) relay_.count_messages(direction_, batch);
    }

    if (received > 0) tell_raw_outlet(received, result);
    relay_.count_bytes(direction_, received);
    relay_.count_messages(direction_, result.out);
    relay_.count_steps(direction_, result);
    if (result.bad) {
      relay_.refuse_frame(direction_, *result.bad);
    } else if (result.end != ClientEnd::none) {
      relay_.resets_client_ = result.end == ClientEnd::reset;
      relay_.close_early(direction_, {CloseReason::close_step, Party::culvert, std::string(result.end_cause)});
    }
  }

  const Field* key(uint32_t outlet) const override {
    if (outlet >= relay_.route_->outlets.size()) return nullptr;
    const OutletConfig& config = relay_.route_->outlets[outlet];
    if (config.spec.source != direction_ || !config.traits.uses_keys) return nullptr;
    if (config.spec.is_keyed && relay_.outlets_.has(config)) return nullptr;
    const UpstreamView& view = *config.upstream->view(relay_.owner().context.worker);
    if (config.has_shards(view)) return nullptr;  // its sessions look at every key
    if (view.key || !view.spec->key) return view.key.get();
    return relay_.route_->pipelines[direction_].defined_field(std::get<std::string>(*view.spec->key));
  }

  PipelineState* request_state() const override { return relay_.flows_[Direction::request].pipeline_state(); }

  void observe(Bytes message) override {
    for (const auto& tap : relay_.stats().taps)
      tap->see(relay_.owner().id, relay_.client_.address, direction_, message);
  }

  void trace(const StepEvent& event) override {
    const bool is_dropped = event.kind == StepEvent::Kind::dropped || event.kind == StepEvent::Kind::closed;
    if (!is_dropped || !event.step || !event.message.data()) return;
    for (const auto& tap : relay_.stats().taps) {
      tap->see_dropped(relay_.owner().id, relay_.client_.address, direction_, event.message, event.step->number);
    }
  }

  void observe_input(Bytes bytes, bool ends_message) override {
    if (!is_request()) return;
    for (const auto& tap : relay_.stats().taps) tap->see_input(relay_.client_.address, bytes, ends_message);
  }

 private:
  void tell_raw_outlet(size_t received, const RunResult& result) const {
    if (!is_request() && source_) {
      relay_.outlets_.each([&result](Outlet& outlet) { outlet.note_read(result.out.sizes.size()); });
    } else if (is_request() && result.consumed == 0 && relay_.route_->pipelines[direction_].relays_bytes()) {
      relay_.outlets_.each([received](Outlet& outlet) { outlet.note_spliced(received); });
    }
  }

  bool is_request() const { return direction_ == Direction::request; }
  // A raw one-way outlet may be older than the step that gives its client replies.
  Channel* reply_channel() const {
    const Route& route = *relay_.route_;
    const bool discards =
        route.is_one_way || (source_ && std::ranges::none_of(route.spec.outlets, &OutletSpec::answers));
    return discards ? nullptr : &relay_.client_.channel;
  }

  Relay& relay_;
  Direction direction_;
  Channel* source_;
};

void Relay::start(std::shared_ptr<const Route> route, Buffer received) {
  assert(!route_);
  route_ = std::move(route);
  // A reload may have come while it was on its way here, and it has done nothing yet that could stand in the way.
  if (change() && change()->next) route_ = std::shared_ptr(change()->next);
  note_change();
  if (!received.empty()) {
    count_bytes(Direction::request, received.size());
    flows_[Direction::request].preload(std::move(received));
  }
  if (route_->orders_replies) outlets_.order_replies();
  open();
}

void Relay::open() {
  // A connection that has moved here has an agenda, and was opened before.
  const auto is_new = [](const Flow& flow) { return !flow.pipeline_state() || !flow.pipeline_state()->agenda; };
  if (route_->has_events && std::ranges::all_of(kDirections, [&](Direction way) { return is_new(flows_[way]); })) {
    for (const Direction direction : kDirections) notify(direction, {StreamEvent::Kind::open});
  }
  open_first_outlets();
}

void Relay::open_first_outlets() {
  if (flows_[Direction::request].over()) return;
  for (const uint32_t index : route_->opened_at_once) outlet(index);
}

void Relay::notify(Direction direction, const StreamEvent& event) {
  if (!route_->pipelines[direction].has_events()) return;
  flows_[direction].notify(event, Sink(*this, direction, nullptr).context());
}

void Relay::run_timers() {
  for (const Direction direction : kDirections) {
    const Flow& flow = flows_[direction];
    if (flow.next_timer() > owner().now()) continue;
    const Channel* source = direction == Direction::request ? &client_.channel : outlets_.channel();
    notify(direction, {.kind = StreamEvent::Kind::timer, .is_paused = flow.has_work(source)});
    // Timers do not wait for a client that is not reading, since one may be there to close it.
    owner().limit_unread_replies();
  }
}

void Relay::advance() {
  Flow& requests = flows_[Direction::request];
  Flow& replies = flows_[Direction::reply];
  Channel& client = client_.channel;
  if (may_follow_) follow();
  const bool awaited_copy = outlets_.reply_copies_blocked() != Pause::none;
  outlets_.each([](Outlet& outlet) { outlet.advance(); });
  if (outlets_.has_leftovers(*route_) && outlets_.wind_down(*route_)) owner().wake_at(owner().now() + kRetiredCheck);
  // The servers may have had their step before the copy made room.
  if (awaited_copy && outlets_.reply_copies_blocked() == Pause::none) owner().wake();
  if (requests.has_work(&client)) requests.pump(&client, Sink(*this, Direction::request, &client).context());
  if (replies.is_due() && !outlets_.channel()) {
    replies.pump(nullptr, Sink(*this, Direction::reply, nullptr).context());
    if (!replies.is_due()) owner().wake();
  }
  if (route_->has_events) run_timers();
  if (outlets_.sequencer()) release_replies();
  if (may_follow_ && follow()) owner().wake();

  if (requests.ended()) outlets_.finish(Direction::request, client.input() == InputState::ended);
  end_replies();
}

void Relay::finish_requests() {
  outlets_.finish(Direction::request, true);
  end_replies();
}

void Relay::end_replies() {
  const Flow& requests = flows_[Direction::request];
  Flow& replies = flows_[Direction::reply];
  if (requests.over() && !replies.over() && !replies.is_due() && outlets_.have_replied()) replies.end();
  if (replies.over()) outlets_.finish(Direction::reply, true);
  if (replies.ended() && !client_.channel.is_finished() && !resets_client_) {
    server_ended_first_ = server_ended_first_ || !requests.over();
    client_.channel.finish(!server_truncated_);
  }
}

void Relay::flush() {
  client_.channel.flush();
  outlets_.each([](Outlet& outlet) { outlet.flush(); });
  if (route_->has_events) {
    owner().wake_at(std::min(flows_[Direction::request].next_timer(), flows_[Direction::reply].next_timer()));
  }
  if (route_->part_life != kOff) expire_part();
  if (route_->settings.frame_timeout == kOff) return;
  check_frame_timeout(Direction::request);
  check_frame_timeout(Direction::reply);
}

void Relay::review() {
  outlets_.each([](Outlet& outlet) { outlet.review(); });
}

void Relay::close(const CloseCause& cause, bool reset) {
  outlets_.each([&](Outlet& outlet) { outlet.close(cause, reset); });
  if (!route_) return;
  for (const Direction direction : kDirections) {
    if (PipelineState* state = flows_[direction].pipeline_state())
      route_->pipelines[direction].abandon(*state, owner().now(), owner().context.workspaces.by_direction[direction]);
  }
  if (!route_->has_events) return;
  for (const Direction direction : kDirections) {
    notify(direction, {.kind = StreamEvent::Kind::close, .reason = name_of(cause.reason)});
    if (flows_[direction].held() >= kLargeState) owner().context.trim_heap_soon();
  }
}

bool Relay::is_complete() const {
  return flows_[Direction::request].ended() && flows_[Direction::reply].ended() && client_.channel.backlog() == 0 &&
         !client_.channel.failed() && outlets_.have_delivered();
}

CloseCause Relay::completion() const {
  const bool was_cut = client_.channel.input() == InputState::truncated || server_truncated_;
  return {was_cut ? CloseReason::truncated : CloseReason::closed, server_ended_first_ ? Party::server : Party::client};
}

bool Relay::is_owed_replies() const {
  return (outlets_.sequencer() && !outlets_.sequencer()->empty()) || outlets_.placement().is_attached;
}

void Relay::send_requests(const RunResult& result) {
  if (ReplySequencer* sequencer = route_->orders_replies ? outlets_.sequencer() : nullptr) {
    sequencer->expect(result.order);
    sequencer->add(ReplyRun::kStages, result.replies);
    if (!result.replies.wire.empty() && has_session()) return send_to_session(result);
  } else if (!result.replies.wire.empty()) {
    send_own_replies(result.replies);
  }
  if (!result.out.wire.empty()) outlet(0).take(result.out);
}

// A request that a step has answered may have been a part of a transaction.
void Relay::send_to_session(const RunResult& result) {
  Batch rest = result.out;
  for (const ReplyRun& run : result.order) {
    if (run.source == ReplyRun::kStages) outlet(0).note_answered();
    if (run.source != 0) continue;
    outlet(0).take(head_of(rest, run.count));
    rest = tail_of(rest, run.count);
  }
}

void Relay::read_replies(Channel& server) {
  Flow& replies = flows_[Direction::reply];
  if (replies.has_work(&server)) {
    replies.pump(&server, Sink(*this, Direction::reply, &server).context());
    server_truncated_ = server.input() == InputState::truncated;
    if (replies.ended() && !flows_[Direction::request].over()) server_ended_first_ = true;
  } else if (replies.over()) {
    server.discard();
  }
}

void Relay::take_replies(const OutletConfig& from, const Batch& replies) {
  // An empty frame gives up a request's turn.
  if (replies.wire.empty() && (replies.sizes.empty() || !is_sequenced(from))) return;
  if (!from.traits.answers || from.spec.is_one_way() || flows_[Direction::reply].over()) return;
  from.translator && !replies.wire.empty() ? translate_replies(from, replies.wire) : accept_replies(from, replies);
}

void Relay::translate_replies(const OutletConfig& from, Bytes replies) {
  PipelineState state;
  RunResult result;
  do {
    result =
        from.translator->run({.bytes = replies, .now = owner().now()}, state, owner().context.workspaces.translator);
    accept_replies(from, result.out);
    replies.remove_prefix(result.consumed);
  } while (result.resume_at);
  if (result.bad) refuse_frame(Direction::reply, *result.bad);
}

// After a reload, an outlet may have turns that it would no longer be given.
bool Relay::is_sequenced(const OutletConfig& from) const {
  const ReplySequencer* sequencer = outlets_.sequencer();
  return sequencer && (from.is_ordered || sequencer->has_turns(outlets_.number_of(from)));
}

void Relay::accept_replies(const OutletConfig& from, const Batch& replies) {
  if (!is_sequenced(from)) {
    pass_replies(replies);
    if (flows_[Direction::reply].is_due()) owner().wake();
    return;
  }
  sequence_replies(from, replies);
  if (route_->pipelines[Direction::reply].delays())
    outlets_.sequencer()->note_arrival(outlets_.number_of(from), owner().now());
  owner().wake();
}

void Relay::sequence_replies(const OutletConfig& from, const Batch& replies) {
  ReplySequencer& sequencer = *outlets_.sequencer();
  const uint32_t source = outlets_.number_of(from);
  const auto is_push = from.protocol ? from.protocol->is_push : nullptr;
  if (from.last_reply.empty() && !is_push) return sequencer.add(source, replies);
  Message::Memory& memory = owner().context.workspaces.inspection;
  const auto ends_turn = [&](Bytes frame) {
    if (is_push && is_push(frame)) return false;
    return from.last_reply.empty() ||
           from.last_reply.holds(Message(from.reply_codec->open(frame, memory.drafts[0]).message, memory));
  };
  for (Batch rest = replies; !rest.sizes.empty(); rest = tail_of(rest, 1)) {
    const Batch one = head_of(rest, 1);
    memory.fields.script_error.clear();
    const bool is_last = ends_turn(one.wire);
    if (!memory.fields.script_error.empty()) {
      CloseCause cause{CloseReason::script_error, Party::culvert, memory.fields.script_error};
      release_replies();
      return close_early(Direction::reply, std::move(cause));
    }
    is_last ? sequencer.add(source, one) : sequencer.add_interim(source, one);
  }
}

void Relay::pass_replies(const Batch& replies, std::optional<TimePoint> arrived) {
  Sink sink(*this, Direction::reply, nullptr);
  const Pipeline& pipeline = route_->pipelines[Direction::reply];
  const bool is_unchanged = pipeline.only_cuts() || pipeline.relays_bytes();
  const bool has_turn = !replies_wait_ && !flows_[Direction::reply].is_due();
  if (is_unchanged && has_turn && stats().taps.empty()) return sink.take_output(replies.wire.size(), {.out = replies});
  count_bytes(Direction::reply, replies.wire.size());
  flows_[Direction::reply].feed(replies.wire, arrived.value_or(owner().now()), sink.context());
  owner().wake_at(flows_[Direction::reply].next_timer());
}

// They skip the reply pipeline.
void Relay::send_own_replies(const Batch& replies) {
  if (flows_[Direction::reply].over()) return;
  client_.channel.send(replies.wire);
  count_messages(Direction::reply, replies);
}

// Nothing may overtake a reply that the reply pipeline holds.
void Relay::release_replies() {
  const Flow& flow = flows_[Direction::reply];
  ReplySequencer& sequencer = *outlets_.sequencer();
  sequencer.release([&](uint32_t source, const Batch& replies) {
    if (flow.over() || (source == ReplyRun::kStages ? flow.is_due() : flow.is_full())) return false;
    source == ReplyRun::kStages ? send_own_replies(replies)
                                : pass_replies(replies, sequencer.arrival(source, replies.sizes.size()));
    owner().wake();  // for a source that was too far ahead
    return true;
  });
}

Pause Relay::replies_blocked(const OutletConfig& from) const {
  if (!from.traits.answers || from.spec.is_one_way()) return Pause::none;
  // What holds the replies up may be waiting for a move that this outlet puts off. It has only a few requests left.
  if (from.traits.shares_links && OutletSet::is_retired(outlets_.number_of(from)))
    return client_.channel.backlog() > 0 ? Pause::backlog : Pause::none;
  const ReplySequencer* sequencer = outlets_.sequencer();
  if (client_.channel.backlog() > 0 || (sequencer && sequencer->is_ahead(outlets_.number_of(from))))
    return Pause::backlog;
  return flows_[Direction::reply].is_full() ? Pause::rate : outlets_.reply_copies_blocked();
}

size_t Relay::unread_replies() const {
  const ReplySequencer* sequencer = outlets_.sequencer();
  return client_.channel.backlog() + flows_[Direction::reply].held() + (sequencer ? sequencer->held() : 0);
}

// If it is not yet, this asks for a run when it will be.
bool Relay::is_frame_overdue(Direction direction, Duration limit) {
  const TimePoint deadline = after(flows_[direction].frame_started(), limit);
  if (owner().now() >= deadline) return true;
  owner().wake_at(deadline);
  return false;
}

// Later requests would be taken for its rest, and then run long after they were sent.
void Relay::expire_part() {
  if (!is_frame_overdue(Direction::request, route_->part_life)) return;
  flows_[Direction::request].drop_part();
  ++stats().counters.flow(Direction::request).bad_frames;
}

void Relay::check_frame_timeout(Direction direction) {
  if (!is_frame_overdue(direction, route_->settings.frame_timeout)) return;
  close_early(direction, {CloseReason::frame_timeout, Party::culvert,
                          fmt::format("the {} at byte offset {} was not finished in time", name_of(direction),
                                      flows_[direction].offset())});
}

void Relay::refuse_frame(Direction direction, const BadFrame& frame) {
  FlowCounters& counters = stats().counters.flow(direction);
  if (direction == Direction::request && !frame.is_script_error) {
    outlets_.each([&frame](Outlet& outlet) { outlet.note_malformed(frame.cause); });
  }
  close_early(direction, note_bad_frame(counters, direction, frame));
}

void Relay::close_early(Direction direction, CloseCause cause) {
  if (direction == Direction::reply) stop(Direction::reply);
  owner().close_after_replies(std::move(cause), false);
}

void Relay::count_steps(Direction direction, const RunResult& result) {
  if ((result.dropped | result.not_copied | result.skipped | result.unset | result.keyless | result.stray_bytes |
       result.replies.sizes.size()) == 0)
    return;
  FlowCounters& counters = stats().counters.flow(direction);
  counters.dropped += result.dropped;
  counters.mirror_dropped += result.not_copied;
  counters.bad_frames += result.skipped;
  counters.stray_bytes += result.stray_bytes;
  counters.answered += result.replies.sizes.size();
  counters.unset += result.unset;
  counters.keyless += result.keyless;
  if (result.keyless > 0 && stats().keyless_warnings.allows(owner().now())) {
    log::warn("listener {}: messages from {} lack their upstream's key, so they all go to one server",
              route_->listener->name(), client_.address.to_string());
  }
}

void Relay::count_bytes(Direction direction, size_t bytes) {
  traffic_[direction].bytes += bytes;
  stats().counters.flow(direction).bytes += bytes;
}

// Frames tend to come in runs of one size, and a run is one addition to the histogram.
void Relay::count_messages(Direction direction, const Batch& batch) {
  const std::span<const uint32_t> sizes = batch.sizes;
  if (sizes.empty()) return;
  FlowCounters& counters = stats().counters.flow(direction);
  traffic_[direction].messages += sizes.size();
  counters.messages += sizes.size();
  for (size_t start = 0, end = 0; start < sizes.size(); start = end) {
    while (end < sizes.size() && sizes[end] == sizes[start]) ++end;
    counters.sizes.add(sizes[start], end - start);
  }
}

void Relay::save(ConnectionRecord& record) {
  record.route = route_;
  record.server_ended_first = server_ended_first_;
  record.resets_client = resets_client_;
  record.requests = flows_[Direction::request].save(owner().now());
  record.replies = flows_[Direction::reply].save(owner().now());
  record.request_traffic = traffic_[Direction::request];
  record.reply_traffic = traffic_[Direction::reply];
  outlets_.save(record);
}

void Relay::restore(ConnectionRecord& record) {
  server_ended_first_ = record.server_ended_first;
  resets_client_ = record.resets_client;
  flows_[Direction::request].restore(record.requests, owner().now());
  flows_[Direction::reply].restore(record.replies, owner().now());
  traffic_ = {{record.request_traffic, record.reply_traffic}};
  route_ = std::move(record.route);
  outlets_.restore(owner(), *route_, record);
  open();
  note_change();
}

}  // namespace culvert
