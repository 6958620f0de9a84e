#include <numeric>
#include <unordered_set>

#include "core/connection/outlet_set.h"
#include "daemon/handover/codec.h"

namespace culvert::handover {
namespace {

void insist(bool holds, const char* fault) {
  if (!holds) throw Error(std::string("bad hand-over record: ") + fault);
}

void check_frames(const FramesRecord& frames) {
  insist(std::accumulate(frames.sizes.begin(), frames.sizes.end(), uint64_t{0}) == frames.bytes.size(),
         "the sizes of frames do not add up to their bytes");
  insist(frames.keys.size() <= frames.sizes.size(), "there are more keys than frames");
  insist(frames.retries.size() <= frames.sizes.size(), "there are more retries than frames");
  insist(frames.sent <= (frames.sizes.empty() ? 0 : frames.sizes.front()), "more was sent than the frame holds");
}

void check_channel(const ChannelRecord& channel) {
  insist(channel.relay.slot < RelayTable::kSlots, "a TLS relay is not one of its table's");
}

void check_link(const LinkRecord& link) {
  check_channel(link.channel);
  uint64_t unmarked = link.written.unsettled.bytes.size() + link.frames.sent;
  for (const MarkRecord& mark : link.written.marks) {
    insist(mark.bytes <= unmarked, "more bytes are on the wire than were written");
    unmarked -= mark.bytes;
  }
  check_frames(link.frames);
  check_frames(link.written.unsettled);
  insist(link.written.unsettled.sent == 0, "a frame that was written in full is begun");
  for (const AcknowledgedRecord& run : link.written.recent) {
    check_frames(run.frames);
    insist(run.frames.sent == 0, "a frame that was written in full is begun");
  }
}

void check_flow(const FlowRecord& flow) {
  insist(flow.state.hold.frame_size <= flow.unread.size() || flow.over, "a held message is not among the unread bytes");
}

void check_stages(const PipelineRecord& state, const Route& route, Direction direction) {
  const size_t stages = route.spec.pipeline(direction).stages.size();
  if (!state.agenda) return;
  for (const Pending& item : state.agenda->pending) {
    insist(item.stage < stages && item.verdict.outlet < std::max<size_t>(route.outlets.size(), 1),
           "a pending message's stage or outlet is not one of its route's");
  }
  for (const StageTimer& timer : state.agenda->timers) {
    insist(timer.stage < stages, "a timer's stage is not one of its route's");
  }
}

void check_session(const OutletRecord& outlet, const OutletConfig& config) try {
  if (!config.wire.sessions) return;
  const bool needs_own = config.wire.sessions->make_session(outlet.session)->needs_own();
  insist(outlet.links.size() == (needs_own ? 1 : 0), "a session and its own connection do not agree");
} catch (const std::invalid_argument& error) {
  insist(false, error.what());
}

void check_outlet(const OutletRecord& outlet, const Route& route, std::unordered_set<uint32_t>& numbers) {
  const Route& own = outlet.route ? *outlet.route : route;
  insist(outlet.index < own.outlets.size(), "an outlet is not one of its route's");
  check_session(outlet, own.outlets[outlet.index]);
  insist(numbers.insert(outlet.route ? outlet.number : outlet.index).second, "an outlet is there twice");
  if (!outlet.route) return;
  const bool keeps_server = outlet.number < route.outlets.size() && route.outlets[outlet.number].keeps_server() &&
                            own.outlets[outlet.index].keeps_server();
  insist(&own != &route && (keeps_server || OutletSet::is_retired(outlet.number)),
         "an outlet of an earlier route has no place in its connection's");
}

void check_connection(const ConnectionRecord& connection) {
  insist((connection.route != nullptr) != connection.handshake.has_value(),
         "a connection needs either a route or a handshake");
  check_channel(connection.channel);
  check_flow(connection.requests);
  check_flow(connection.replies);
  if (connection.route) {
    check_stages(connection.requests.state, *connection.route, Direction::request);
    check_stages(connection.replies.state, *connection.route, Direction::reply);
  }
  std::unordered_set<uint32_t> numbers;
  for (const OutletRecord& outlet : connection.outlets) {
    check_frames(outlet.waiting);
    for (const LinkRecord& link : outlet.links) check_link(link);
    if (connection.route) check_outlet(outlet, *connection.route, numbers);
  }
  for (const ReplyRun& run : connection.sequencer.order) insist(run.count > 0, "a run of replies is empty");
  for (const EarlyRepliesRecord& early : connection.sequencer.early) check_frames(early.frames);
}

bool shares_links(const RouteRef& route, uint32_t outlet) {
  return route && outlet < route->outlets.size() && route->outlets[outlet].traits.shares_links;
}

void check_shared_link(const SharedLinkRecord& shared, const std::unordered_set<uint64_t>& connections) {
  insist(shares_links(shared.route, shared.outlet), "a shared link has no multiplexed outlet");
  check_link(shared.link);
  const OutletConfig& outlet = shared.route->outlets[shared.outlet];
  const bool rewrites = outlet.matching && outlet.matching->rewrites();
  size_t own = 0;
  for (const RequestRecord& request : shared.requests) {
    insist(request.connection == 0 || connections.contains(request.connection), "a request's client is missing");
    insist(!request.own || (request.connection == 0 && !request.abandoned), "culvert's own request has a client");
    insist(!rewrites || request.connection == 0 || !request.retry.empty() || !request.original.empty(),
           "a rewritten request lacks its original");
    own += request.own ? 1 : 0;
  }
  const std::optional<QuestionRecord>& question = shared.session.question;
  insist(own == (question && !outlet.wire.one_way ? 1 : 0), "a link's question has no place of its own");
  insist(!question || question->topic != QuestionRecord::Topic::sign_on, "a link has not signed on");
  insist(shared.answered <=
             shared.link.written.settled + shared.link.written.unsettled.sizes.size() + shared.link.frames.sizes.size(),
         "a request was answered that its link never took");
}

}  // namespace

void validate(const MigrationBatch& batch) {
  insist(batch.worker < batch.worker_count, "the batch's worker does not exist");
  std::unordered_set<uint64_t> ids;
  for (const ConnectionRecord& connection : batch.connections) {
    insist(connection.id != 0 && ids.insert(connection.id).second, "a connection has no id of its own");
    check_connection(connection);
  }
  for (const SharedLinkRecord& shared : batch.shared_links) check_shared_link(shared, ids);
  for (const QueueRecord& queue : batch.queues) {
    insist(shares_links(queue.route, queue.outlet), "queued messages have no multiplexed outlet");
    check_frames(queue.frames);
  }
}

}  // namespace culvert::handover
