#pragma once

#include <list>
#include <memory>

#include "core/pipeline/stage.h"
#include "core/stats/connection_info.h"
#include "core/stats/counters.h"
#include "core/tls/loaded_spec.h"
#include "core/upstream/server.h"
#include "tests/simulation/fake_queue.h"
#include "tests/simulation/peer.h"

namespace culvert::sim {

class Engine;
class HandOver;

// The service, its peers and a clock that moves only when told. Tests reach the service through this alone.
class World {
 public:
  explicit World(std::string yaml, size_t workers = 1, StageCompiler compile = compile_stage);
  ~World();

  Peer& connect(const std::string& listener = "main", const std::string& ip = "127.0.0.1");
  void listen(const std::string& address, TlsVersion tls = TlsVersion::none);
  Peer* try_accept(const std::string& address);
  Peer& accept(const std::string& address);  // settles first; throws if nobody came

  void edit(std::string yaml) { yaml_ = std::move(yaml); }  // for the next engine
  void reload(std::string yaml);
  void set_drain(const std::string& upstream, const std::string& server, Drain drain);
  void begin_upgrade(size_t workers);
  bool is_upgrading() const { return hand_over_ != nullptr; }
  void move_batch();
  void bounce_batch();                          // as when a hand-over is not acknowledged
  void upgrade();                               // all of it
  void fail_upgrade(Random* random = nullptr);  // a whole one, whose new engine takes nothing

  // After each of these, a new engine starts from the file and the queue alone.
  void begin_stop(Duration timeout);  // it ends in run_turns()
  bool is_stopping() const { return stop_deadline_ != kNever; }
  void crash();

  void shut_down();  // for good

  bool run_turns(Random* random = nullptr);  // of every worker, or of some; whether any had work
  void settle();                             // until nothing more happens at this time; throws if that never comes
  void advance(Duration time);
  TimePoint next_turn() const;

  size_t worker_count() const;  // of the newest engine
  size_t engine_count() const { return engines_.size(); }
  bool is_idle();          // one engine is left, with no client and nothing to deliver or queued
  std::string describe();  // what is still open

  // These cover every engine, and what has closed or is counted also those that have exited.
  std::vector<ConnectionInfo> open_connections();
  std::vector<ConnectionInfo> closed_connections();
  ConnectionInfo last_closed();  // settles first
  size_t shed_count() const;     // connections, shared links and mirrors that memory_limit has picked
  int64_t buffered() const;      // as the engines count it against memory_limit
  int64_t held() const;          // as the buffers count it
  UpstreamCounters counters(const std::string& upstream) const;
  uint64_t lost(const std::string& upstream) const;
  std::map<std::string, uint64_t> counted(const std::string& name) const;  // by the `count` steps, by value
  size_t overdue_stops() const { return overdue_stops_; }                  // that were not finished at their deadline

  TimePoint now = TimePoint(1h);
  FakeKernel kernel{now};
  const std::shared_ptr<FakeQueue> queue = std::make_shared<FakeQueue>();  // for the one upstream that may have one
  std::list<Peer> peers;

 private:
  Engine& engine() const { return *engines_.back(); }
  LoadedSpec load();
  void start(size_t workers);
  void retire_old_engines();
  void continue_stop();
  void keep_records(Engine& exiting);

  Descriptor lease_file_;
  std::string yaml_;
  StageCompiler compile_;
  std::map<std::string, TlsVersion> server_tls_;
  QueueStores queues_;
  int64_t held_before_;
  std::list<std::unique_ptr<Engine>> engines_;  // the last is the newest
  std::unique_ptr<HandOver> hand_over_;
  size_t next_mover_ = 0;
  std::vector<ConnectionInfo> closed_by_retired_;
  size_t shed_by_retired_ = 0;
  std::map<std::string, UpstreamCounters> counted_by_retired_;  // has every upstream
  TimePoint stop_deadline_ = kNever;
  size_t overdue_stops_ = 0;
};

}  // namespace culvert::sim
