#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/protocol/field.h"
#include "core/protocol/session.h"
#include "core/spec/spec.h"
#include "core/stats/counter.h"
#include "core/stats/counters.h"
#include "core/tls/tls_context.h"
#include "core/upstream/failover.h"
#include "core/upstream/queue_store.h"
#include "core/upstream/server_set.h"
#include "core/upstream/waiting_line.h"

namespace culvert {

struct OutletConfig;
struct Protocol;

// What two routes must agree on to share a link.
struct WireProtocol {
  std::optional<FramingSpec> requests;
  std::optional<FramingSpec> replies;
  bool one_way = false;
  IdLayout id;
  bool spreads = false;  // each message goes to a server of its own, and not each burst
  size_t filler = 0;     // as Pipeline::filler()
  FieldMatchSpec by_field{};
  ConditionSpec no_reply{};
  ConditionSpec last_reply{};
  std::vector<FieldSpec> fields{};     // of the user's, those that these three name
  const Protocol* sessions = nullptr;  // if clients have them
  const Protocol* gateway = nullptr;   // if it has GatewayTraits

  static WireProtocol of(const RouteSpec& route, const OutletSpec& outlet);
  bool operator==(const WireProtocol&) const = default;
};

// The strictest limits of the routes that share links to an upstream.
struct SharedLimits {
  std::optional<uint32_t> connections{};
  uint32_t max_in_flight = UINT32_MAX;
  Duration request_gap{};
  Duration keepalive = kOff;
  Duration queue_timeout{};                 // the longest
  uint64_t home = 0;                        // picks the first of the workers that have its links
  std::vector<WireProtocol> protocols{};    // those of the current configuration
  std::optional<Duration> reply_timeout{};  // for culvert's own questions
  std::vector<FieldSpec> fields{};          // for `link`, each as the first route with that name defines it

  void include(const ConnectionSpec& settings, const RouteSpec& route, const OutletSpec& outlet);
};

// An upstream under one configuration and one set of DNS answers. Immutable.
struct UpstreamView {
  std::shared_ptr<const UpstreamSpec> spec;
  ServerSet servers;
  std::shared_ptr<const Field> key;  // null too if it is one that each pipeline defines
  std::shared_ptr<const TlsContext> tls;
  SharedLimits limits;
  bool resolving = false;                // a name has had no answer yet
  bool removed = false;                  // from the file; only open connections still use it
  std::shared_ptr<QueueStore> queue{};   // null with no `queue`, and while another engine of an upgrade holds the file
  std::shared_ptr<Failover> failover{};  // null with any other `balance`
  std::shared_ptr<const TlsContext> check_tls{};  // of `health.tls`
  uint32_t lowest_max_connections = UINT32_MAX;

  bool has_max_connections() const { return lowest_max_connections != UINT32_MAX; }
  bool waits() const { return spec->on_down == OnDown::wait; }

  template <class HasFailed>
  Tier tier(TimePoint now, const HasFailed& has_failed) const {
    const Tier found = servers.tier(now, has_failed);
    return resolving && found != Tier::primary ? Tier::undecided : found;
  }

  bool serves(size_t member, Tier tier, TimePoint now) const {
    return failover ? failover->serves(servers, member, tier, now) : servers.serves(member, tier, now);
  }
  // To be called when a server may have gone up or down. If it returns true, every worker must review().
  bool elect(TimePoint now) const { return failover && !resolving && failover->elect(spec->name, servers, now); }

  // Returns a member or kNoMember. Copying a std::optional here stalled the processor for a tenth of a spread message.
  static constexpr size_t kNoMember = SIZE_MAX;
  template <class Accepts, class Load>
  size_t pick(RotationCursor& cursor, uint64_t hash, const Accepts& accepts, const Load& load) const {
    if (spec->balance == Balance::round_robin) return servers.round_robin(cursor, accepts).value_or(kNoMember);
    if (spec->balance == Balance::least) return servers.least(cursor, accepts, load).value_or(kNoMember);
    if (spec->balance == Balance::hash) return servers.hash(hash, accepts).value_or(kNoMember);
    return servers.first(accepts).value_or(kNoMember);
  }

  // Under `on_down: wait`, the member that a key goes to or waits for. Only a drain moves it. May be kNoMember.
  size_t owner_of(uint64_t hash) const;

  bool fails_checks(const Server& server) const { return spec->health && server.health == Health::failing; }
  // Whether a connection to `server` may go on taking new messages.
  bool keeps(const Server& server) const;
  // Why connections to `server` must end now, if they must.
  std::optional<CloseReason> evicts(const Server& server, TimePoint now) const;
  // For a connection that was handed over; the server may be a member no more.
  std::shared_ptr<Server> server_at(const std::string& address) const;
};

// An upstream, by name. Shared by all threads, and kept through reloads.
class Upstream {
 public:
  Upstream(std::string its_name, size_t workers) : name(std::move(its_name)), parts_(workers) {}

  // These are for the given worker's thread.
  const std::shared_ptr<const UpstreamView>& view(size_t worker) const { return parts_[worker].view; }
  void set_view(size_t worker, std::shared_ptr<const UpstreamView> view) {
    if (!view->removed) parts_[worker].heir.reset();
    parts_[worker].view = std::move(view);
  }
  UpstreamCounters& counters(size_t worker);
  const UpstreamCounters* counters_if_used(size_t worker) const { return parts_[worker].counters.get(); }
  Counter& waiting(size_t worker) { return parts_[worker].waiting; }  // messages in memory that no server has yet

  uint64_t waiting_messages() const;  // on all workers; for any thread

  // An outlet that sends one-way messages here. A link is handed over with one, even if it has only ever
  // carried the disk queue. For any thread.
  using Sender = std::weak_ptr<const OutletConfig>;
  Sender sender() const;
  void set_sender(Sender sender);
  // For the given worker's thread. The outlet that a reload has put in the place of all that sent one-way messages
  // here, if it has removed this upstream. That takes the messages which these servers do not.
  Sender& heir(size_t worker) { return parts_[worker].heir; }

  const std::string name;
  const std::shared_ptr<WaitingLine> line = std::make_shared<WaitingLine>();
  std::atomic<uint64_t> rotation = 0;
  std::atomic<uint64_t> frames_in_runs = 0;    // a second rotation, in which a step lasts for a run of frames
  std::atomic<uint64_t> settled_in_queue = 0;  // messages that are stored only because others of their rows must be

 private:
  struct PerWorker {
    std::shared_ptr<const UpstreamView> view;
    std::unique_ptr<UpstreamCounters> counters;
    Counter waiting;
    Sender heir;
  };
  std::vector<PerWorker> parts_;
  mutable std::mutex mutex_;
  Sender sender_;
};

// New views, for every worker to take.
using ViewUpdates = std::vector<std::pair<std::shared_ptr<Upstream>, std::shared_ptr<const UpstreamView>>>;

inline uint64_t microseconds_in(Duration duration) {
  return std::chrono::duration_cast<std::chrono::microseconds>(duration).count();
}

}  // namespace culvert
