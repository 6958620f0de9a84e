#include "core/outlet/lane.h"

#include "core/outlet/pool.h"

namespace culvert {

std::optional<size_t> Lane::next_member() const {
  return shard_ == Shards::kAny ? Multiplex::next_member() : pool().links().view().servers.index_of(shard_);
}

std::pair<SharedLink*, size_t> Lane::link_for(const Batch& requests) {
  const auto [chosen, count] =
      shard_ == Shards::kAny ? Multiplex::link_for(requests) : std::pair(link_to_shard(), requests.sizes.size());
  if (!needs_idle_link_ || !chosen || chosen->load() == 0) return {chosen, count};
  chosen->drain();
  return {nullptr, count};
}

// No other server stands in for a shard.
SharedLink* Lane::link_to_shard() {
  if (link()) return link();
  LinkSet& links = pool().links();
  const std::optional<size_t> member = next_member();
  const bool serves = member && links.view().servers.serves(*member, Tier::last_resort, client_.now());
  return serves ? static_cast<SharedLink*>(links.link_to(*member)) : nullptr;
}

void Lane::deliver(const Batch& replies) {
  needs_idle_link_ = false;
  listener_.take_replies(*this, replies);
}

bool Lane::has_server() const {
  return std::ranges::any_of(pool().links().links(), [this](const auto& one) {
    return one->is_up() && (shard_ == Shards::kAny || one->server().hash == shard_);
  });
}

void Lane::fail(CloseCause cause) {
  const FrameQueue errors = repeated(
      error_reply(
          config(), RequestError::no_reply,
          cause.reason == CloseReason::reply_timeout ? "" : "the connection to the server ended before its reply"),
      in_flight());
  detach();
  deliver(errors.view());
}

// Their errors cannot overtake the replies that are still to come, which wake the client.
void Lane::time_out() {
  if (in_flight() > 0) return;
  const FrameQueue errors =
      repeated(error_reply(config(), has_server() ? RequestError::busy : RequestError::no_server), waiting_.count());
  discard_waiting(LossReason::queue_timeout);
  deliver(errors.view());
}

void Lane::refuse_login(const Server& server, Bytes reply) {
  if (in_flight() > 0 || (shard_ != Shards::kAny && server.hash != shard_)) return;
  listener_.note_refused_login();
  in_queue.unlink();
  deliver(repeated(reply, std::exchange(waiting_, {}).count()).view());
  report_waiting();
}

std::string error_reply(const OutletConfig& config, RequestError error, Bytes text) {
  std::string reply;
  config.protocol->error_reply({}, error, text, reply);
  return reply;
}

FrameQueue repeated(Bytes frame, size_t count) {
  FrameQueue frames;
  while (frames.count() < count) frames.push(frame);
  return frames;
}

}  // namespace culvert
