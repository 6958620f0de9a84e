#pragma once

#include <optional>
#include <string>

#include "core/outlet/outlet_config.h"
#include "core/stream/channel.h"
#include "core/upstream/link_policy.h"

namespace culvert {

// How far a client with a session may get ahead of its reading, since many write a whole pipeline before they read.
inline constexpr size_t kLongestUnreadPipeline = 64 * kMiB;

// Whoever an outlet works for. An outlet's sockets wake it, and it runs the outlet as a part of itself.
class OutletClient : public Actor {
 public:
  OutletClient(WorkerContext& home, uint64_t its_id, TimePoint its_start)
      : Actor(home), id(its_id), started(its_start) {}

  virtual Origin origin(const Upstream& upstream) const = 0;

  // Takes whole replies, in any turn of the worker. They are borrowed.
  virtual void take_replies(const OutletConfig& from, const Batch& replies) = 0;
  // Reads the replies of a raw outlet itself.
  virtual void read_replies(Channel& server) = 0;
  virtual bool wants_replies() const = 0;
  virtual bool has_hung_up() const = 0;  // even if some of its requests are still unread
  virtual Pause replies_blocked(const OutletConfig& from) const = 0;
  virtual size_t unread_replies() const = 0;  // in bytes

  // These end the client in its next run, so they are safe to call from anywhere on its worker. The first resets it at
  // once. The second stops its requests, and lets it have the replies that have come.
  virtual void abort(CloseCause cause) = 0;
  virtual void close_after_replies(CloseCause cause, bool reset) = 0;
  // For whatever gives a client replies without waiting for it to read them. Aborts one that has left too many.
  void limit_unread_replies() {
    if (unread_replies() > 64 * kMiB)
      abort({CloseReason::slow_client, Party::culvert, "over 64 MiB of replies are unread"});
  }

  // Whether it could move, together with a shared link that it is attached to.
  virtual Mobility own_mobility() const = 0;

  const uint64_t id;
  const TimePoint started;
};

// Where an outlet can be.
struct Placement {
  Mobility mobility = Mobility::now;
  bool is_attached = false;      // to a shared link, without which it cannot move
  std::optional<size_t> home{};  // a worker that it should move to
};

// One way by which one client's messages leave. It takes them in batches, and gives the client their replies, or tells
// it that they will not come. Outside `connection` mode, it counts as lost each one that it cannot vouch for.
class Outlet {
 public:
  explicit Outlet(const OutletConfig& its_config) : config_(&its_config) {}
  virtual ~Outlet() = default;

  const OutletConfig& config() const { return *config_; }
  // Goes on as an outlet of a newer route, which needs the same class and framings. review() must follow, unless
  // nothing has changed.
  virtual void follow(const OutletConfig& next) { config_ = &next; }
  // Whether it has a server that it must keep, so that it cannot follow to another upstream.
  virtual bool is_tied_to_server() const { return false; }
  // The requests that it has taken and that will get a reply, or nothing while it cannot tell.
  virtual std::optional<size_t> replies_owed() const { return 0; }
  // Whether its servers know things of the client that no other outlet's would, such as a login.
  virtual bool has_session_state() const { return false; }

  // The first and the last step of the client's run: reads from servers, and passes on an end of the requests.
  virtual void advance() {}
  virtual void flush() {}
  // The upstream's servers have changed.
  virtual void review() {}

  // take() accepts any batch, and the client then reads no more until the outlet is no longer blocked.
  virtual void take(const Batch& requests) = 0;
  virtual Pause blocked() const = 0;
  virtual bool awaits_server() const { return false; }  // so its client is not idle
  // The one socket of a raw outlet, which the client's own flows may splice to and read.
  virtual Channel* channel() { return nullptr; }
  // What those flows have done with it.
  virtual void note_spliced(size_t /*bytes*/) {}
  virtual void note_read(size_t /*replies*/) {}

  // These come in their place among the requests, if it has sessions. The first is for one that a step answered.
  virtual void note_answered() {}
  virtual void note_malformed(std::string_view /*cause*/) {}

  // No more requests will come. It may be called again.
  virtual void finish(bool close_notify) = 0;
  virtual bool has_replied() const = 0;  // no more replies will come
  virtual void close(const CloseCause& /*cause*/, bool /*reset*/) {}
  // Gives up a server that has died with bytes in flight, unless the outlet does so by itself. Says when to look again.
  virtual TimePoint check_peer() { return kNever; }

  virtual size_t undelivered() const { return 0; }  // in bytes, with what servers have not acknowledged
  virtual size_t held() const { return 0; }
  virtual std::string name() const { return config().upstream ? config().upstream->name : std::string(); }

  virtual Placement placement() const { return {}; }
  // Whether its client should put off a move to another worker. It does not last long, and no event tells its end.
  virtual bool delays_move() const { return false; }
  virtual void save(OutletRecord& /*record*/) {}
  virtual void restore(OutletRecord& /*record*/) {}

 private:
  const OutletConfig* config_;
};

// Why the messages that a client still has are lost, when it is closed for this reason.
LossReason loss_reason_of(CloseReason reason);

// Counts a bad frame of a server's or a client's, and describes it.
CloseCause note_bad_frame(FlowCounters& counters, Direction direction, const BadFrame& frame);

}  // namespace culvert
