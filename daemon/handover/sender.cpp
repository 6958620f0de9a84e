#include "daemon/handover/sender.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>

#include <thread>

#include "config/config.h"
#include "core/base/text.h"
#include "core/connection/route.h"
#include "core/runtime/runtime.h"
#include "daemon/handover/channel.h"
#include "daemon/local_socket.h"

namespace culvert::handover {
namespace {

constexpr Duration kTimeToLoad = 10s;
constexpr Duration kTimeToAnswer = 5s;
constexpr Duration kTimeForExitReport = 1s;

// Of connections that cannot move yet.
constexpr Duration kTimeForUnready = 35s;  // for a request that takes the whole default `reply_timeout`
constexpr Duration kTimeForClosing = 6s;
constexpr Duration kLongestBacklogWait = 250ms;  // how long they may keep new clients waiting
constexpr Duration kUnreadyCheck = 2ms;

class Sender {
 public:
  Sender(const Predecessor& engine, std::stop_token stop) : engine_(engine), stop_(std::move(stop)) {}

  Outcome run() {
    try {
      start_successor();
      share_sockets();
      move_connections();
      finish();
    } catch (const Closed&) {
      fail("the new engine " + exit_report(), false);
    } catch (const std::exception& error) {
      fail(error.what(), channel_ && channel_->hang_up());
    }
    return outcome_;
  }

 private:
  template <class Work>
  auto on_control_thread(Work work) {
    return engine_.loop.call(std::move(work));
  }

  void start_successor() {
    auto channel = socket_pair(SOCK_STREAM);
    auto report = socket_pair(SOCK_SEQPACKET);
    if (!engine_.supervisor.send(message_type::kStart, {}, std::array{channel[1].get(), report[1].get()})) {
      throw Error("the supervisor does not answer");
    }
    channel[1] = {};
    exit_report_ = std::move(report[0]);
    channel_.emplace(std::move(channel[0]), kTimeToLoad);
    channel_->set_stop_token(stop_);
    channel_->send(Hello{CULVERT_VERSION});
    outcome_.release = channel_->expect<Loaded>().release;
    channel_->set_timeout(kTimeToAnswer);
    log::debug("upgrade: the new engine, version {}, has loaded its file", printable(outcome_.release));
  }

  void share_sockets() {
    channel_->send(on_control_thread(engine_.share_sockets));
    outcome_.keeps_admin = channel_->expect<Ready>().keeps_admin;
    log::debug("upgrade: the new engine has the listening sockets");
    if (!engine_.limits_matter) let_accept();
  }

  void let_accept() {
    if (std::exchange(successor_accepts_, true)) return;
    channel_->send(Accept{});
    log::debug("upgrade: the new engine may accept clients");
  }

  void move_connections() {
    Runtime& runtime = engine_.runtime;
    on_control_thread([&] {
      runtime.give_up_queues();
      runtime.set_migrating(true);
    });
    for (TimePoint progress = Clock::now(); Clock::now() - progress < kTimeForUnready;) {
      if (stop_.stop_requested()) throw Error("the service is stopping");
      const TimePoint frozen = Clock::now();
      if (MigrationBatch batch = runtime.take_batch(); !batch.empty()) {
        move({std::move(batch), frozen});
        progress = Clock::now();
        continue;
      }
      if (Clock::now() - progress >= kLongestBacklogWait) let_accept();
      const Mobility awaited = Clock::now() - progress < kTimeForClosing ? Mobility::ending : Mobility::soon;
      if (runtime.waiting_to_migrate(awaited) == 0 || channel_->is_readable()) return;
      std::this_thread::sleep_for(kUnreadyCheck);
    }
  }

  // The new engine leaves a batch's sockets alone until it reads the commit.
  void move(Offer taken) {
    Message offer = std::move(taken);
    MigrationBatch& batch = std::get<Offer>(offer).batch;
    try {
      Routes unsent;
      const Frame frame = encode(offer, [&](const RouteRef& route) { return number_of(route, unsent); });
      if (!unsent.excerpts.empty()) channel_->send(std::move(unsent));
      channel_->send(frame);
      channel_->expect<Received>();
      commit();
    } catch (...) {
      on_control_thread([&] { engine_.runtime.adopt(std::move(batch)); });
      throw;
    }
    outcome_.result.moved += batch.connections.size();
    log::debug("upgrade: moved {} connections from worker {}", batch.connections.size(), batch.worker);
  }

  size_t number_of(const RouteRef& route, Routes& unsent) {
    const auto [entry, is_new] = route_numbers_.try_emplace(route, route_numbers_.size());
    if (is_new) {
      unsent.keys.push_back(route->key);
      unsent.excerpts.push_back(
          config::excerpt(route->listener->name(), route->settings, route->spec, route->upstream_specs));
    }
    return entry->second;
  }

  void commit() {
    if (!channel_->send(Commit{})) throw Channel::out_of_turn(channel_->receive());
  }

  void finish() {
    let_accept();
    channel_->send(on_control_thread([this] {
      outcome_.result.staying = engine_.runtime.connection_count();
      return Finish{engine_.runtime.totals(), engine_.conclude()};
    }));
    outcome_.longest_pause = channel_->expect<Done>().longest_pause;
    commit();
    engine_.supervisor.send(message_type::kPromote);
  }

  // A new engine that lets go by itself serves what it was given until that ends.
  void fail(std::string cause, bool it_let_go) {
    if (channel_ && !it_let_go) engine_.supervisor.send(message_type::kKill);
    if (const size_t moved = outcome_.result.moved; moved > 0) {
      cause += fmt::format("\nconnections that had moved to it, and {}: {}",
                           it_let_go ? "that it serves until they end" : "are lost", moved);
    }
    outcome_.result.error = std::move(cause);
  }

  std::string exit_report() const {
    pollfd report{.fd = exit_report_.get(), .events = POLLIN};
    poll(&report, 1, kTimeForExitReport / 1ms);
    std::array<char, 4 * kKiB> text{};
    const ssize_t size = recv(report.fd, text.data(), text.size(), MSG_DONTWAIT);
    return size > 0 ? std::string(text.data(), static_cast<size_t>(size)) : "broke off the hand-over";
  }

  const Predecessor& engine_;
  std::stop_token stop_;
  std::optional<Channel> channel_;
  Descriptor exit_report_;
  std::map<RouteRef, size_t> route_numbers_;
  bool successor_accepts_ = false;
  Outcome outcome_;
};

}  // namespace

Outcome hand_over(const Predecessor& engine, const std::stop_token& stop) { return Sender(engine, stop).run(); }

}  // namespace culvert::handover
