#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "core/base/time.h"
#include "core/net/address.h"
#include "core/net/leases.h"
#include "core/stats/server_stats.h"

namespace culvert {

class WaitingLine;

enum class Health : uint8_t { unchecked, passing, failing };
enum class Drain : uint8_t { no, gently, closing };
// A health check that a shared link carries. The HealthCheck sets the first two, and a link the others.
enum class SharedCheck : uint8_t { none, wanted, sent, passed, failed };

// What is known of one address of an upstream. Shared by all threads, and kept through reloads.
struct Server {
  using WallTime = std::chrono::system_clock::time_point;

  static constexpr Duration kDownAfterFailure = 3s;
  static constexpr Duration kSharedCheckPoll = 250ms;  // a link looks for one at least this often

  Server(const std::string& upstream, const Address& where, std::shared_ptr<WaitingLine> its_line = {});

  bool is_ejected(TimePoint now) const { return now < ejected_until.load(std::memory_order_relaxed); }

  const Address address;
  const SocketAddress socket_address;  // of no family for a host that has no address, but keeps its keys
  const std::string name;              // the address, as text
  const uint64_t hash;                 // of that
  const LeaseKeys lease_keys;
  const std::shared_ptr<WaitingLine> line;  // its upstream's; null if it was never a member

  std::atomic<Health> health = Health::unchecked;  // with health checks
  std::atomic<bool> is_awaited = false;            // its check is part of the upstream's very first round
  std::atomic<bool> last_dial_failed = false;
  std::atomic<bool> closes_early = false;  // the last strike was for closing a new connection
  std::atomic<SharedCheck> shared_check = SharedCheck::none;
  std::atomic<Drain> drain = Drain::no;
  std::atomic<bool> has_recovered = true;     // a connect or a check has succeeded since its last error
  std::atomic<uint32_t> strikes = 0;          // the connections in a row whose traffic it has not taken; see outlier.h
  std::atomic<TimePoint> down_until{};        // without health checks
  std::atomic<TimePoint> ejected_until{};     // for strikes, whatever its checks say
  std::atomic<Duration> closed_after{};       // how old the connection of `closes_early` was
  std::atomic<uint64_t> next_request_id = 0;  // a device may send a late reply over the next connection
  std::atomic<uint64_t> request_cap = 0;      // it has closed a busy connection after so many requests
  std::atomic<TimePoint> capped_until{};      // and is given no more on one until then
  std::atomic<TimePoint> noisy_until{};       // a serial line may yet give its next connection a late reply
  std::atomic<TimePoint> shared_check_postponed{};  // when a request ahead of it last got a reply
  std::atomic<TimePoint> returned_at{};             // from which `slow_start` counts
  std::atomic<uint64_t> draws = 0;                  // for that
  std::atomic<uint32_t> connections = 0;
  std::atomic<uint32_t> shared_links = 0;  // of those, if they are staying
  std::atomic<uint32_t> reserved = 0;      // places, for connections that are moving and for an upgrade's other engine
  std::atomic<uint64_t> connects = 0;
  std::atomic<uint64_t> connect_failures = 0;

  ServerStats stats;

  // What people are told: the name that the file gives it, or else its address.
  const std::string& label() const { return *label_; }
  void set_label(const std::string& label);  // on the control thread

  std::string last_error() const;
  WallTime last_error_at() const;
  void set_last_error(std::string error, WallTime time = std::chrono::system_clock::now());
  // The start of the last wrong answer to the shared check.
  std::string exchange_check_answer(std::string answer);

 private:
  mutable std::mutex mutex_;
  std::string last_error_;
  std::list<std::string> labels_;  // all that it has had, since another thread may be reading one
  std::atomic<const std::string*> label_ = &name;
  WallTime last_error_at_{};
  std::string check_answer_;
};

// Turns a run of check results into a server's health. The first result decides alone.
class HealthStreak {
 public:
  Health next(Health current, bool passed, uint32_t rise, uint32_t fall);

 private:
  uint32_t against_ = 0;
};

}  // namespace culvert
