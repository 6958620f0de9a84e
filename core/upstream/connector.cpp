#include "core/upstream/connector.h"

#include <algorithm>
#include <cassert>

#include "core/upstream/link_set.h"

namespace culvert {
namespace {

constexpr Duration kShortageRetry = 20ms;
constexpr Duration kRedial = 1s;  // of a server that has failed a waiting client

}  // namespace

std::optional<CloseCause> Connector::connect() {
  assert(set_.policy().topology == LinkPolicy::Topology::single);
  Actor& actor = set_.actor();
  // One that kept away from a server for good would keep all behind it from that server too.
  if (set_.is_in_line() && actor.now() >= attempt_.failed_at + kRedial) set_.forget_failures();
  if (set_.pick(set_.policy().origin.key)) return std::nullopt;
  if (is_backing_off(actor.now())) {
    actor.wake_at(attempt_.retry_at);
    return std::nullopt;
  }
  if (awaits_return() || set_.places_.has_asked()) return wait_in_line();
  set_.places_.leave_all();
  if (set_.tier() == Tier::undecided && may_wait(kOff)) return std::nullopt;
  return std::exchange(attempt_, {})
      .last_failure.value_or(CloseCause{CloseReason::no_server, Party::culvert,
                                        fmt::format("upstream {} has no server up", set_.upstream().name)});
}

bool Connector::back_off() {
  if (!may_wait(kShortageRetry)) return false;
  attempt_.retry_at = set_.actor().now() + kShortageRetry;
  return true;
}

void Connector::note_failure(CloseCause cause, bool is_servers_fault) {
  attempt_.last_failure = std::move(cause);
  attempt_.failed_at = set_.actor().now();
  attempt_.has_found_down = is_servers_fault;
}

void Connector::finish() {
  attempt_ = {};
  set_.places_.give_up_turn();
}

// Whether there is still time to wait. A change of servers wakes the actor too.
bool Connector::may_wait(Duration retry) {
  const UpstreamSpec& spec = *set_.view().spec;
  const TimePoint now = set_.actor().now();
  attempt_.waiting_since = std::min(attempt_.waiting_since, now);
  const Duration first_check = spec.health ? spec.health->timeout : Duration::zero();
  const TimePoint deadline = after(after(attempt_.waiting_since, first_check), spec.connect_timeout);
  if (now >= deadline) return false;
  set_.actor().wake_at(std::min(deadline, after(now, retry)));
  return true;
}

// A server that is not at fault, as when it refuses a client's password, is not waited for.
bool Connector::awaits_return() {
  const UpstreamView& view = set_.view();
  const LinkPolicy& policy = set_.policy();
  if (!view.waits() || !policy.waits_in_line) return false;
  const size_t member = policy.only_server == 0
                            ? view.owner_of(policy.origin.key)
                            : view.servers.index_of(policy.only_server).value_or(UpstreamView::kNoMember);
  if (member == UpstreamView::kNoMember) return false;
  const Server& server = *view.servers[member].server;
  const bool is_out = view.servers.is_down(server, set_.actor().now()) || attempt_.has_found_down;
  if (is_out) set_.places_.wait_for(server.hash);
  return is_out;
}

std::optional<CloseCause> Connector::wait_in_line() {
  const TimePoint deadline = after(set_.waiting_since().value_or(kNever), set_.policy().queue_timeout);
  set_.actor().wake_at(deadline);
  if (set_.actor().now() < deadline) return std::nullopt;
  finish();
  return CloseCause{CloseReason::queue_timeout, Party::culvert,
                    fmt::format("upstream {} had no server for it in time", set_.upstream().name)};
}

}  // namespace culvert
