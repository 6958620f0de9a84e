#include "core/protocol/redis/own_state.h"

#include <numeric>

namespace culvert::redis {
namespace {

constexpr size_t kMostAwaited = 1024;

// Whether its reply says nothing about the connection.
bool is_plain(const Request& request) {
  using enum Role;
  const Role role = request.command->role;
  return role <= info || role == get_name || role == set_info || role == quit || role == block || role == may_block;
}

uint64_t last_integer(Bytes frame) {
  uint64_t number = 0;
  std::from_chars(frame.begin() + (frame.rfind(':') + 1), frame.end(), number);
  return number;
}

}  // namespace

// This order is the hand-over format.
template <class Self, class Visit>
void OwnState::each_member(Self& self, Visit&& visit) {
  for (auto* number : {&self.shard, &self.subscriptions_, &self.patterns_, &self.shard_subscriptions_}) visit(*number);
  for (auto* flag : {&self.is_stale, &self.is_doomed, &self.has_arrays_as_pushes_, &self.may_be_in_multi_,
                     &self.is_in_multi_, &self.is_watching_, &self.is_kept_, &self.is_streaming_, &self.is_resetting_,
                     &self.has_written_, &self.may_block_}) {
    visit(*flag);
  }
}

OwnState::OwnState(SavedReader& saved) {
  each_member(*this, saved);
  for (uint64_t left = saved.number(); left > 0; --left) {
    const uint64_t kind = saved.number();
    if (kind > static_cast<uint64_t>(Awaited::Kind::command)) SavedReader::refuse();
    Awaited& one = awaited_.emplace_back(Awaited{static_cast<Awaited::Kind>(kind), saved.number()});
    saved(one.command);
  }
}

void OwnState::save(SavedWriter& saved) const {
  each_member(*this, saved);
  saved(awaited_.size());
  for (const Awaited& one : awaited_) {
    saved(static_cast<uint64_t>(one.kind));
    saved(one.count);
    saved(one.command);
  }
}

void OwnState::expect(const std::optional<Request>& request, Bytes frame) {
  const Role role = request ? request->command->role : Role::keep;
  has_written_ |= !request || (request->command->flags & kReads) == 0;
  is_streaming_ |= role == Role::stream;
  const bool ends_multi = role == Role::exec || role == Role::discard || role == Role::reset;
  if (role == Role::multi || (ends_multi && request->arguments.count() == 0)) may_be_in_multi_ = role == Role::multi;
  // Its earlier replies are still followed, since one of them may be hidden.
  if (is_streaming_) return;

  is_resetting_ = role == Role::reset;
  may_block_ |= !may_be_in_multi_ && (!request || (role >= Role::block && role <= Role::wait));
  if (!request) {
    awaited_.push_back({Awaited::Kind::unknown});
  } else if (!is_plain(*request)) {
    const bool is_confirmed = role == Role::subscribe || role == Role::unsubscribe;
    awaited_.push_back({Awaited::Kind::command, is_confirmed ? request->arguments.count() : 1, std::string(frame)});
  } else if (!awaited_.empty() && awaited_.back().kind == Awaited::Kind::plain) {
    ++awaited_.back().count;
  } else {
    awaited_.push_back({Awaited::Kind::plain});
  }
}

void OwnState::expect_hidden() { awaited_.push_back({Awaited::Kind::hidden}); }

bool OwnState::is_unasked(Bytes frame) const {
  if (is_push(frame)) return true;
  if (!is_subscribed() || !has_arrays_as_pushes_ || !frame.starts_with('*')) return false;
  return first_element(frame).ends_with("message");
}

bool OwnState::hear(Bytes frame, Identity& identity) {
  if (awaited_.empty() || is_unasked(frame)) return true;
  Awaited& oldest = awaited_.front();
  const Awaited::Kind kind = oldest.kind;
  bool is_last = true;
  if (kind == Awaited::Kind::plain) {
    is_last = --oldest.count == 0;
  } else if (kind == Awaited::Kind::unknown) {
    // A module's command may have changed the connection in any way.
    is_kept_ |= !is_error(frame);
  } else if (const std::optional<Request> request = Request::of(oldest.command)) {
    const Role role = request->command->role;
    const bool is_confirmation =
        (role == Role::subscribe || role == Role::unsubscribe) && !is_error(frame) && !is_in_multi_;
    is_confirmation ? void(is_last = confirm(*request, frame)) : follow(*request, frame, identity);
  }
  if (is_last) awaited_.pop_front();
  if (awaited_.empty()) {
    is_resetting_ = may_block_ = false;
    if (!is_streaming_) may_be_in_multi_ = is_in_multi_;
  }
  return kind != Awaited::Kind::hidden;
}

// Each confirmation ends with a number of subscriptions. Returns whether it is its command's last.
bool OwnState::confirm(const Request& request, Bytes frame) {
  const Bytes name = request.command->name;
  const uint64_t total = last_integer(frame);
  const bool is_of_shards = name == "SSUBSCRIBE" || name == "SUNSUBSCRIBE";
  if (name.starts_with('P')) patterns_ += total - subscriptions_;
  (is_of_shards ? shard_subscriptions_ : subscriptions_) = total;
  has_arrays_as_pushes_ = frame.starts_with('*');
  if (uint64_t& left = awaited_.front().count; left > 0) return --left == 0;
  return (is_of_shards ? total : name.starts_with('P') ? patterns_ : total - patterns_) == 0;
}

void OwnState::follow(const Request& request, Bytes reply, Identity& identity) {
  const Role role = request.command->role;
  // Redis 7.0 logs in even if a later option is wrong.
  is_stale |= role == Role::hello && is_error(reply);
  if (is_error(reply) && !(role == Role::exec && reply.starts_with("-EXECABORT"))) return;
  if (role == Role::reset) {
    subscriptions_ = patterns_ = shard_subscriptions_ = 0;
    is_in_multi_ = is_watching_ = is_kept_ = is_doomed = false;
    // It has lost the sign-on of the upstream's `link` too.
    is_stale = true;
    identity = {};
  } else if (role == Role::exec || role == Role::discard) {
    is_in_multi_ = is_watching_ = false;
  } else if (is_in_multi_) {
    // What it does shows only inside the reply to EXEC.
    is_kept_ |= role != Role::unwatch && role != Role::wait;
    is_streaming_ |= role == Role::subscribe || role == Role::unsubscribe;
  } else if (Identity::is_changed_by(request)) {
    // Among messages, the server may have left out its refusal, and this reply may be another command's.
    is_kept_ |= is_subscribed() && (role == Role::auth || (role == Role::hello && request.arguments.count() > 3));
    identity.apply(request);
    if (role == Role::hello) has_arrays_as_pushes_ = !identity.speaks_resp3();
  } else {
    is_in_multi_ = role == Role::multi;
    is_watching_ = role == Role::watch || (is_watching_ && role != Role::unwatch);
    is_kept_ |= role == Role::keep || role == Role::wait;
  }
}

bool OwnState::is_needed() const {
  return awaits_reply() || is_in_multi_ || is_watching_ || is_subscribed() || is_kept_ || is_streaming_;
}

bool OwnState::is_full() const { return is_resetting_ || awaited_.size() >= kMostAwaited; }

size_t OwnState::replies_owed() const {
  return std::accumulate(awaited_.begin(), awaited_.end(), size_t{0}, [](size_t sum, const Awaited& one) {
    return sum + (one.kind == Awaited::Kind::plain ? one.count : one.kind == Awaited::Kind::hidden ? 0 : 1);
  });
}

size_t OwnState::held() const {
  return std::accumulate(awaited_.begin(), awaited_.end(), size_t{0},
                         [](size_t sum, const Awaited& one) { return sum + one.command.size(); });
}

}  // namespace culvert::redis
