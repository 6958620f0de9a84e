#include "tests/simulation/books.h"

#include <algorithm>

namespace culvert::sim {
namespace {

// culvert remembers acknowledged messages in runs, and counts the whole of a run that a reset reaches into.
constexpr size_t kSmallestRun = 8 * kKiB;

class WatchedMirror final : public Stage {
 public:
  WatchedMirror(std::unique_ptr<Stage> stage, size_t outlet, History& history)
      : stage_(std::move(stage)), outlet_(outlet), history_(history) {}

  Verdict process(Message& message, StageContext& context) override {
    ++history_.find(read_name(message.bytes())).by_outlet[outlet_].taken;
    return stage_->process(message, context);
  }

 private:
  std::unique_ptr<Stage> stage_;
  size_t outlet_;
  History& history_;
};

bool contains(const std::vector<const Arrival*>& all, const Arrival& one) {
  return std::ranges::find(all, &one) != all.end();
}

}  // namespace

StageCompiler Books::watch_mirrors(const Plan& plan, History& history) {
  return [&plan, &history](const StageSpec& spec, const StageEnvironment& environment) {
    StageFactory factory = compile_stage(spec, environment);
    const auto* copy = std::get_if<CopySpec>(&spec);
    if (!copy || !plan.pipeline_of(copy->outlet).decodes) return factory;
    factory.make = [make = factory.make, outlet = copy->outlet, &history] {
      return std::make_unique<WatchedMirror>(make(), outlet, history);
    };
    return factory;
  };
}

// A connection counts the messages that pass its stages, and they pass in order. A stage of our own would keep routes
// that have none from their usual path.
void Books::note_forwarded() {
  std::vector<ConnectionInfo> connections = world_.closed_connections();
  std::ranges::copy(world_.open_connections(), std::back_inserter(connections));
  for (const ConnectionInfo& info : connections) {
    ClientHistory& client = *std::ranges::find_if(history_.clients, [&info](auto& any) { return any.is(info); });
    size_t left = info.requests.messages;
    for (Expected& message : client.messages) {
      Arrival& request = message.by_outlet[0];
      request.taken = request.text && left > 0 ? 1 : 0;
      left -= request.taken;
    }
  }
}

std::vector<const Arrival*> Books::committed() const {
  std::vector<const Arrival*> all;
  for (const FakeQueue::Frames& row : world_.queue->ever_committed()) {
    std::string stream = row->bytes;
    while (const std::optional<std::string> message = plan_.requests.out.take_message(stream)) {
      all.push_back(&history_.find(read_name(*message)).request());
    }
  }
  return all;
}

template <class Test>
size_t Books::count_missing(size_t outlet, const Test& counts) const {
  size_t count = 0;
  for (const ClientHistory& client : history_.clients) {
    for (const Expected& message : client.messages) {
      const Arrival& arrival = message.by_outlet[outlet];
      if (arrival.times < arrival.taken && counts(arrival)) count += arrival.taken - arrival.times;
    }
  }
  return count;
}

void Books::check_outage() {
  note_forwarded();
  world_.advance(100ms);
  const auto is_in_memory = [stored = committed()](const Arrival& any) {
    return !any.is_excused && !contains(stored, any);
  };
  require(count_missing(0, is_in_memory) <= world_.lost(upstream_name(0)),
          "a message is on the disk after 100 ms of an outage");
}

void Books::note_crash() {
  ++history_.crashes;
  if (plan_.has_queue) history_.lost_before_crash = world_.lost(upstream_name(0));
  const std::vector<const Arrival*> stored = committed();
  for (ClientHistory& client : history_.clients) {
    for (Expected& message : client.messages) {
      for (Arrival& arrival : message.by_outlet) arrival.is_excused |= !contains(stored, arrival);
    }
  }
}

void Books::after_run() {
  for (size_t outlet = 1; outlet <= plan_.mirrors; ++outlet) {
    if (plan_.pipeline_of(outlet).decodes) balance(outlet);
  }
  if (!plan_.keeps_books()) return;
  note_forwarded();
  balance(0);
  check_retries();
}

void Books::balance(size_t outlet) const {
  const std::string upstream = upstream_name(outlet);
  const uint64_t lost = world_.lost(upstream);
  const size_t missing = count_missing(outlet, [](const Arrival&) { return true; });
  const size_t unexcused = count_missing(outlet, [](const Arrival& any) { return !any.is_excused; });
  const auto require_here = [&](bool holds, std::string_view promise) {
    if (holds) return;
    throw std::runtime_error(fmt::format("{}\n{}: {} are missing and {} in doubt, and {} counted as lost", promise,
                                         upstream, unexcused, count_doubtful(outlet), lost));
  };
  require_here(lost >= unexcused, "each message is read by a server or counted as lost");
  const UpstreamCounters counters = world_.counters(upstream);
  const uint64_t sent_again = counters.retried + (outlet == 0 ? history_.lost_before_crash : 0);
  require_here(lost <= missing + count_doubtful(outlet) + sent_again, "only what is in doubt is counted as lost");
  for (size_t index = 0; index < counters.lost.size(); ++index) {
    require_here(counters.lost[index] == 0 || has_cause(outlet, static_cast<LossReason>(index)),
                 fmt::format("nothing is lost to {} without cause", kLossReasonNames[index]));
  }
}

size_t Books::count_exits(size_t outlet, Peer::Exit exit) const {
  return std::ranges::count_if(history_.servers, [&](const ServerHistory& server) {
    return server.outlet == outlet && server.peer->exit() == exit;
  });
}

// Those that were read, but near the end of a connection that did not end in order.
size_t Books::count_doubtful(size_t outlet) const {
  // What was unacknowledged, twice the window, and a run, which may be a whole write.
  const size_t reach = 2 * plan_.queue_size + std::max(kSmallestRun, plan_.queue_size + 2 * plan_.largest_message);
  size_t count = 0;
  for (const ServerHistory& server : history_.servers) {
    const Peer& peer = *server.peer;
    // A TLS relay may have closed in order before the engine reset its link, so that the server saw no reset.
    const bool was_cut_off = peer.was_cut_off() || (peer.has_tls() && world_.kernel.late_relay_resets > 0);
    if (server.outlet != outlet || (peer.exit() == Peer::Exit::in_order && !was_cut_off)) continue;
    size_t behind = 0;
    for (auto size = server.sizes.rbegin(); size != server.sizes.rend() && (peer.has_tls() || behind <= reach);
         ++size) {
      behind += *size;
      ++count;
    }
  }
  return count;
}

bool Books::has_cause(size_t outlet, LossReason reason) const {
  const bool is_mirror = outlet > 0;
  const bool has_requests = !is_mirror && !plan_.is_one_way();
  const bool shares_requests = has_requests && plan_.mode == Mode::multiplex;
  const auto has_closed_client = [this] {
    return std::ranges::any_of(world_.closed_connections(), [](const ConnectionInfo& info) {
      return info.ending->reason != CloseReason::closed && info.ending->reason != CloseReason::truncated;
    });
  };
  switch (reason) {
    case LossReason::server_reset:
      // Unread requests are lost with a client that had others on the link.
      return count_exits(outlet, Peer::Exit::broke) > 0 || (shares_requests && plan_.servers_fail());
    case LossReason::dead_peer:
      return count_exits(outlet, Peer::Exit::vanished) > 0;
    case LossReason::link_closed:
      return (!is_mirror && plan_.evicts) || (has_requests && (plan_.servers_fail() || plan_.has_queue_timeout));
    case LossReason::queue_timeout:
      return !is_mirror && (plan_.has_queue_timeout || (has_requests && plan_.servers_fail()));
    case LossReason::client_closed:
      return (has_requests || (!is_mirror && plan_.has_proxy_header)) && has_closed_client();
    case LossReason::mirror:
      return is_mirror;
    case LossReason::memory_limit:
      return world_.shed_count() > 0;
    case LossReason::shutdown:
      // A client that is shed while it closes for a stop keeps that reason.
      return world_.overdue_stops() > 0 || (history_.stops > 0 && world_.shed_count() > 0) ||
             (shares_requests && has_closed_client());
    case LossReason::disk_queue:
      break;
  }
  return false;
}

void Books::check_retries() const {
  const UpstreamCounters counters = world_.counters(upstream_name(0));
  size_t repeats = 0;
  for (const ClientHistory& client : history_.clients) {
    for (const Expected& message : client.messages) {
      const Arrival& request = message.request();
      require(request.times == 0 || request.taken > 0, "a connection counts each message that it forwards");
      repeats += std::max<size_t>(request.times, 1) - 1;
    }
  }
  require(repeats <= counters.retried || history_.crashes > 0, "a message that is sent again is counted");

  const auto lost_to = [&counters](LossReason reason) { return counters.lost[static_cast<size_t>(reason)]; };
  // Short of memory, culvert first gives up what it keeps for a retry. A request is not retried for a client that left.
  const bool retries_all = plan_.retries && !plan_.memory_limit && !plan_.evicts && history_.stops == 0 &&
                           (plan_.is_one_way() || (!plan_.clients_fail && plan_.mode == Mode::spread));
  require(!retries_all || history_.early_closes > 1 ||
              lost_to(LossReason::server_reset) + lost_to(LossReason::dead_peer) == 0,
          "with `retry`, one failure loses nothing");
}

}  // namespace culvert::sim
