#pragma once

#include <boost/describe/class.hpp>
#include <stdexcept>
#include <variant>

#include "core/migration/engine_state.h"
#include "core/migration/records.h"
#include "daemon/admin/control.h"

// What two engines say to each other in an upgrade, in order. docs/handover-format.md is the reference. The described
// names are the format: a later release may add fields, and must not rename one.
namespace culvert {

BOOST_DESCRIBE_STRUCT(Endpoint, (), (ip, port))
BOOST_DESCRIBE_STRUCT(ServerState, (),
                      (checked, healthy, down_until, last_error, strikes, ejected_until, last_error_at, returned_at,
                       places))
BOOST_DESCRIBE_STRUCT(UpstreamState, (), (servers, drained, active))
BOOST_DESCRIBE_STRUCT(ServiceTarget, (), (priority, host, port, weight, addresses))
BOOST_DESCRIBE_STRUCT(EngineState, (), (next_connection_id, upstreams, hosts, socket_files, services))
BOOST_DESCRIBE_STRUCT(Histogram, (), (counts, sum))
BOOST_DESCRIBE_STRUCT(FlowCounters, (),
                      (bytes, messages, bad_frames, dropped, mirror_dropped, pauses, sizes, answered, unset, keyless,
                       stray_bytes))
BOOST_DESCRIBE_STRUCT(ListenerCounters, (), (accepted, flows, closed))
BOOST_DESCRIBE_STRUCT(UpstreamCounters, (), (connect_time, reply_time, unmatched_replies, lost, retried, last_lost_at))
BOOST_DESCRIBE_STRUCT(TimeCount, (), (time, count))
BOOST_DESCRIBE_STRUCT(ServerTotals, (), (connects, connect_failures, messages, bytes, reply_times))
BOOST_DESCRIBE_STRUCT(UpstreamTotals, (), (counters, servers))
BOOST_DESCRIBE_STRUCT(Counted, (), (name, value, count))
BOOST_DESCRIBE_STRUCT(StepTotal, (), (taken, ended))
BOOST_DESCRIBE_STRUCT(KeyedStepTotal, (), (key, total))
BOOST_DESCRIBE_STRUCT(Totals, (), (listeners, upstreams, counted, steps))
BOOST_DESCRIBE_ENUM(ScanState::Within, frame, line, string, escape, stray_escape)
BOOST_DESCRIBE_ENUM(History, none, counted, lines, damaged)

namespace admin {
BOOST_DESCRIBE_STRUCT(OldEngine, (), (pid, version))
BOOST_DESCRIBE_STRUCT(ServiceInfo, (),
                      (started, reloads, failed_reloads, upgrades, failed_upgrades, last_reload, last_reload_error,
                       lost_log_lines, old_engines))
}  // namespace admin

namespace handover {

inline constexpr uint32_t kVersion = 2;

// Why a hand-over cannot go on, in words for the operator.
class Error : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Hello {
  static constexpr std::string_view kName = "hello";
  std::string release{};
};
BOOST_DESCRIBE_STRUCT(Hello, (), (release))

struct Loaded {
  static constexpr std::string_view kName = "loaded";
  std::string release{};
};
BOOST_DESCRIBE_STRUCT(Loaded, (), (release))

struct Sockets {
  static constexpr std::string_view kName = "sockets";
  std::vector<SharedDescriptor> listeners{};
  std::vector<SharedDescriptor> activated{};  // all that systemd opened, in use or not
  Descriptor admin{};
  Descriptor metrics{};
  EngineState state{};
};
BOOST_DESCRIBE_STRUCT(Sockets, (), (listeners, activated, admin, metrics, state))

struct Ready {
  static constexpr std::string_view kName = "ready";
  bool keeps_admin = false;
};
BOOST_DESCRIBE_STRUCT(Ready, (), (keeps_admin))

struct Accept {
  static constexpr std::string_view kName = "accept";
};
BOOST_DESCRIBE_STRUCT(Accept, (), ())

// Routes are numbered from 0 in the order that their excerpts are sent.
struct Routes {
  static constexpr std::string_view kName = "routes";
  std::vector<std::string> excerpts{};
  std::vector<std::string> keys{};  // of the first so many, as Route::key

  std::string key_of(size_t index) const { return index < keys.size() ? keys[index] : std::string(); }
};
BOOST_DESCRIBE_STRUCT(Routes, (), (excerpts, keys))

struct Offer {
  static constexpr std::string_view kName = "offer";
  MigrationBatch batch{};
  TimePoint frozen{};
};
BOOST_DESCRIBE_STRUCT(Offer, (), (batch, frozen))

struct Received {
  static constexpr std::string_view kName = "received";
};
BOOST_DESCRIBE_STRUCT(Received, (), ())

struct Commit {
  static constexpr std::string_view kName = "commit";
};
BOOST_DESCRIBE_STRUCT(Commit, (), ())

struct Finish {
  static constexpr std::string_view kName = "finish";
  Totals totals{};
  admin::ServiceInfo service{};
};
BOOST_DESCRIBE_STRUCT(Finish, (), (totals, service))

struct Done {
  static constexpr std::string_view kName = "done";
  Duration longest_pause{};  // of any batch, from `frozen` until it was served again
};
BOOST_DESCRIBE_STRUCT(Done, (), (longest_pause))

// From the new engine, in place of any answer.
struct Refusal {
  static constexpr std::string_view kName = "refusal";
  std::string cause{};
};
BOOST_DESCRIBE_STRUCT(Refusal, (), (cause))

using Message =
    std::variant<Hello, Loaded, Sockets, Ready, Accept, Routes, Offer, Received, Commit, Finish, Done, Refusal>;

inline std::string_view name_of(const Message& message) {
  return std::visit([](const auto& body) { return body.kName; }, message);
}

}  // namespace handover
}  // namespace culvert
