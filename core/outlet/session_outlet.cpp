#include "core/outlet/session_outlet.h"

#include "core/outlet/pool.h"

namespace culvert {
namespace {

// A shared link never pauses, so this bounds the replies that one client can leave unread.
constexpr size_t kMostSharedRequests = 512;
// A client that waits on its own connection is read on, or its end would go unseen while the server works for it.
constexpr size_t kMostPendingBehindOwn = 64 * kKiB;
// A worker's loop of blocking requests, or a run of transactions, should not dial for each.
constexpr Duration kOwnLinger = 500ms;
constexpr Duration kShardLinger = 100ms;
constexpr Duration kMoveCheck = 10ms;  // nothing tells a client that an upgrade has failed

CloseCause login_revoked() {
  return {CloseReason::connect_failed, Party::server, "it no longer takes the client's login"};
}

Batch batch_of(Bytes frame, const uint32_t& size, const FrameTag& tag) { return {frame, {&size, 1}, {&tag, 1}}; }

}  // namespace

SessionOutlet::SessionOutlet(OutletClient& client, const OutletConfig& its_config)
    : Outlet(its_config), client_(client), session_(config().wire.sessions->make_session({})) {
  follow_login();
}

// Requests.

void SessionOutlet::take(const Batch& requests) {
  if (has_ended_) return;
  const size_t done = pending_.empty() ? dispatch(requests) : 0;
  if (done < requests.sizes.size() && !has_ended_) pending_.push(tail_of(requests, done));
}

void SessionOutlet::note_answered() {
  const uint32_t size = 0;
  take(batch_of("", size, {}));
}

void SessionOutlet::note_malformed(std::string_view cause) {
  if (has_ended_) return;
  last_reply_ = std::make_unique<std::string>(
      error_reply(config(), RequestError::refused, fmt::format("Protocol error: {}", cause)));
}

bool SessionOutlet::must_move() const {
  return !lane_->pool().is_at_home() || client_.context.phase == WorkerPhase::migrating;
}

bool SessionOutlet::may_dispatch() {
  if (login_ == LoginState::asked) return false;
  if (login_ == LoginState::failed) follow_login();
  if (must_move()) {
    client_.wake_at(client_.now() + kMoveCheck);
    return false;
  }
  // Keys must not go elsewhere while a name is being resolved, nor overtake those of another configuration.
  const bool has_shards = config().has_shards(view());
  if ((has_shards && view().resolving) || (shared_ > 0 && has_shards != (shards_ != nullptr))) return false;
  if (!has_shards) shards_.reset();
  return uses_own() || !is_behind();
}

// A run of requests that go on as they came is passed on whole.
size_t SessionOutlet::dispatch(const Batch& requests) {
  session_waits_ = false;
  if (!may_dispatch()) return 0;
  const ViewShards servers(view(), client_.now());
  Situation situation{.shards = config().has_shards(view()) ? &servers : nullptr};
  Batch rest = requests;
  size_t run = 0;
  bool is_run_own = false;
  const auto send_run = [&] {
    if (run == 0) return;
    (is_run_own ? static_cast<Outlet&>(*own_) : *lane_).take(head_of(rest, run));
    rest = run == rest.sizes.size() ? Batch() : tail_of(rest, run);
    run = 0;
  };

  size_t done = 0;
  for (Bytes wire = requests.wire; done < requests.sizes.size() && shared_ < kMostSharedRequests; ++done) {
    if (has_ended_ || login_ == LoginState::asked) break;
    const Bytes frame = wire.substr(0, requests.sizes[done]);
    wire.remove_prefix(frame.size());
    situation.is_quiet = shared_ == 0;
    situation.has_more = !wire.empty();
    const Dispatch next = session_->dispatch(frame, situation);
    session_waits_ = next.kind == Dispatch::Kind::wait;
    if (session_waits_) break;
    const bool is_own = next.kind == Dispatch::Kind::own;
    const bool is_unsharded = next.kind == Dispatch::Kind::shared && !situation.shards;
    if ((is_own || is_unsharded) && next.bytes.data() == frame.data()) {
      if (is_own != is_run_own) send_run();
      is_run_own = is_own;
      shared_ += is_own ? 0 : 1;
      ++run;
      continue;
    }
    send_run();
    carry_out(next, requests.tag_of(done));
    rest = tail_of(rest, 1);
  }
  send_run();
  if (shards_) shards_->send();
  return done;
}

void SessionOutlet::carry_out(const Dispatch& dispatch, FrameTag tag) {
  const auto size = static_cast<uint32_t>(dispatch.bytes.size());
  switch (dispatch.kind) {
    case Dispatch::Kind::wait:
    case Dispatch::Kind::skip:
      return;
    case Dispatch::Kind::login:
      follow_login();
      login_ = LoginState::asked;
      if (dispatch.needs_idle_link)
        (dispatch.shard == Shards::kAny ? *lane_ : shards().lane(dispatch.shard)).await_idle_link();
      [[fallthrough]];
    case Dispatch::Kind::shared:
      ++shared_;
      return dispatch.shard == Shards::kAny ? lane_->take(batch_of(dispatch.bytes, size, tag))
                                            : shards().add(dispatch.shard, dispatch.bytes);
    case Dispatch::Kind::split:
      ++shared_;
      return shards().add(dispatch.parts);
    case Dispatch::Kind::new_own:
      own_ = std::make_unique<OwnConnection>(client_, config(), *session_, lane_->pool().rules(), dispatch.shard);
      if (!lane_->pool().can_sign_on()) own_->give_up({});
      [[fallthrough]];
    case Dispatch::Kind::own:
      return own_->take(batch_of(dispatch.bytes, size, tag));
    case Dispatch::Kind::logout:
      follow_login();
      [[fallthrough]];
    case Dispatch::Kind::answer:
      return answer(dispatch.bytes);
    case Dispatch::Kind::quit:
      answer(dispatch.bytes);
      return end({CloseReason::closed, Party::client});
  }
}

ShardLanes& SessionOutlet::shards() {
  if (!shards_) shards_ = std::make_unique<ShardLanes>(client_, config(), *session_, login());
  shards_->used = client_.now();
  return *shards_;
}

Login SessionOutlet::login() const { return session_->login(view().spec->has_sign_on()); }

void SessionOutlet::follow_login() {
  lane_ = std::make_unique<Lane>(client_, config(), login(), static_cast<Listener&>(*this));
  shards_.reset();
  login_ = LoginState::settled;
}

size_t SessionOutlet::count_pending() const { return pending_.count() - std::ranges::count(pending_.view().sizes, 0); }

Pause SessionOutlet::blocked() const {
  if (!lane_->pool().is_at_home()) return Pause::connecting;
  if (pending_.empty()) return uses_own() ? own_->blocked() : Pause::none;
  if (is_behind()) return pending_.bytes() < kLongestUnreadPipeline ? Pause::none : Pause::backlog;
  return uses_own() && pending_.bytes() < kMostPendingBehindOwn ? own_->blocked() : Pause::in_flight;
}

bool SessionOutlet::awaits_server() const {
  bool any = false;
  each_lane([&any](const Lane& lane) { any = any || lane.awaits_server(); });
  return any;
}

// Replies.

void SessionOutlet::take_replies(Lane& from, const Batch& replies) {
  pass_shared(replies);
  if (!pending_.empty() || from.is_waiting() || is_finished_ || !from.pool().is_at_home()) client_.wake();
}

// Its password has changed since it logged in. A client library logs in again only on a new connection.
void SessionOutlet::note_refused_login() {
  if (login_ == LoginState::settled) login_ = LoginState::revoked;
}

void SessionOutlet::pass_shared(const Batch& replies) {
  if (replies.sizes.empty()) return;
  shared_ -= replies.sizes.size();
  client_.take_replies(config(), replies);
  if (login_ == LoginState::revoked) end(login_revoked());
  if (login_ != LoginState::asked) return;
  const bool is_verdict = session_->is_verdict(replies.wire);
  login_ = session_->end_login(replies.wire) ? LoginState::settled : LoginState::failed;
  client_.wake();
  if (login_ == LoginState::settled || is_verdict || pending_.empty()) return;
  // What the client has sent behind it would run in the wrong database, or as the wrong user.
  client_.take_replies(config(), repeated(replies.wire, count_pending()).view());
  pending_.clear();
  end({CloseReason::no_server, Party::culvert, "its login failed with requests behind it"});
}

void SessionOutlet::answer(Bytes reply) {
  const auto size = static_cast<uint32_t>(reply.size());
  client_.take_replies(config(), batch_of(reply, size, {}));
}

// Running.

void SessionOutlet::advance() {
  each_lane([](Lane& lane) { lane.advance(); });
  if (shards_) advance_shards();
  if (own_) advance_own();
  if (login_ == LoginState::failed) follow_login();
  if (!pending_.empty() && !has_ended_) pending_.pop(dispatch(pending_.view()));
  if (has_ended_) pending_.clear();
  if (is_finished_) finish(true);
}

void SessionOutlet::advance_shards() {
  if (shards_->was_login_refused()) note_refused_login();
  pass_shared(shards_->release().view());
  if (shared_ > 0) return;
  client_.now() < shards_->used + kShardLinger ? client_.wake_at(shards_->used + kShardLinger) : shards_.reset();
}

void SessionOutlet::advance_own() {
  if (session_->needs_own() && !own_->has_no_server()) {
    own_->advance();
    own_->needed = client_.now();
    // The client is being reset, and then nothing else says that its requests have ended.
    is_finished_ |= own_->has_failed();
    // A login may have been changed on it.
    if (shared_ == 0 && login() != lane_->pool().login()) follow_login();
  }
  if (own_->has_no_server()) return drop_own();
  if (session_->needs_own()) {
    if (own_->has_replied()) pending_.clear();
    return;
  }
  const bool is_kept = session_->may_keep_own() && own_->is_reusable() && client_.now() < own_->needed + kOwnLinger;
  is_kept ? client_.wake_at(own_->needed + kOwnLinger) : drop_own();
}

void SessionOutlet::drop_own() {
  const std::string refusal(std::exchange(own_, nullptr)->refusal());
  const std::optional<size_t> owed = session_->end_own();
  const std::string error = refusal.empty() ? error_reply(config(), RequestError::no_server) : refusal;
  client_.take_replies(config(), repeated(error, owed.value_or(1)).view());
  if (!refusal.empty()) return end(login_revoked());
  if (!owed) end({CloseReason::no_server, Party::culvert, "no server took its own connection"});
}

void SessionOutlet::flush() {
  if (own_) own_->flush();
}

void SessionOutlet::review() {
  each_lane([](Lane& lane) { lane.review(); });
  if (own_) session_->needs_own() ? own_->review() : drop_own();
  if (!pending_.empty()) client_.wake();
}

void SessionOutlet::follow(const OutletConfig& next) {
  Outlet::follow(next);
  each_lane([&next](Lane& lane) { lane.follow(next); });
  if (shards_) shards_->follow(next);
  if (own_) own_->follow(next);
}

// Requests that wait behind its own connection are counted, since that may block for ever.
std::optional<size_t> SessionOutlet::replies_owed() const {
  if (uses_own() ? !own_->is_connected() : !pending_.empty()) return std::nullopt;
  return shared_ + session_->own_replies_owed() + count_pending();
}

bool SessionOutlet::has_session_state() const { return uses_own() || !session_->login(false).empty(); }

// Ends and migration.

// A server that blocks for a client that has gone would hand it what nobody will read.
void SessionOutlet::finish(bool close_notify) {
  is_finished_ = true;
  if (uses_own() && (pending_.empty() || (session_waits_ && session_->may_block()))) own_->finish(close_notify);
  if (last_reply_ && is_done()) answer(*std::exchange(last_reply_, nullptr));
}

bool SessionOutlet::is_done() const {
  return is_finished_ && pending_.empty() && shared_ == 0 && (!uses_own() || own_->has_replied());
}

void SessionOutlet::end(CloseCause cause) {
  if (std::exchange(has_ended_, true)) return;
  last_reply_.reset();
  client_.close_after_replies(std::move(cause), false);
}

void SessionOutlet::close(const CloseCause& cause, bool reset) {
  lane_->pool().links().count_lost(count_pending(), loss_reason_of(cause.reason));
  each_lane([&](Lane& lane) { lane.close(cause, reset); });
  if (own_) own_->close(cause, reset);
}

size_t SessionOutlet::undelivered() const {
  size_t bytes = pending_.bytes() + (own_ ? own_->undelivered() : 0);
  each_lane([&bytes](const Lane& lane) { bytes += lane.undelivered(); });
  return bytes;
}

size_t SessionOutlet::held() const {
  return pending_.held() + session_->held() + lane_->held() + (shards_ ? shards_->held() : 0) +
         (own_ ? own_->held() : 0);
}

Placement SessionOutlet::placement() const {
  return {.is_attached = shared_ > 0 || has_ended_ || (uses_own() && !own_->is_connected()),
          .home = lane_->placement().home};
}

void SessionOutlet::save(OutletRecord& record) {
  if (own_) session_->needs_own() ? own_->save(record) : drop_own();
  record.waiting = std::exchange(pending_, {}).save();
  record.session = session_->save();
  if (last_reply_) record.last_reply = *last_reply_;
}

void SessionOutlet::restore(OutletRecord& record) {
  session_ = config().wire.sessions->make_session(record.session);
  follow_login();
  pending_.restore(std::exchange(record.waiting, {}));
  if (!record.last_reply.empty()) last_reply_ = std::make_unique<std::string>(record.last_reply);
  if (record.links.empty()) return;
  own_ = std::make_unique<OwnConnection>(client_, config(), *session_);
  own_->restore(record);
}

}  // namespace culvert
