#pragma once

#include <list>

#include "tests/simulation/engine.h"

namespace culvert::sim {

// A client, or a server's end of one connection.
class Peer {
 public:
  enum class End : uint8_t { open, fin, reset };

  Peer(FakeKernel& kernel, int socket) : kernel_(kernel), socket_(socket) {}

  void send(Bytes bytes) { unsent_ += bytes; }
  void finish() { finishes_ = true; }  // once all is sent
  void close(bool reset = false);
  bool pump();  // whether anything happened
  std::string take() { return std::exchange(received, {}); }

  bool is_closed() const { return socket_ < 0; }
  bool has_finished() const { return has_finished_; }
  size_t unsent() const { return unsent_.size(); }

  std::string received;
  End end = End::open;
  bool reads = true;

 private:
  FakeKernel& kernel_;
  int socket_;
  std::string unsent_;
  bool finishes_ = false;
  bool has_finished_ = false;
};

// The service, its peers and a clock that moves only when told.
class World {
 public:
  explicit World(const std::string& yaml, size_t workers = 1);

  Peer& connect(const std::string& listener = "main", const std::string& ip = "127.0.0.1");
  void listen(const std::string& address) { kernel.set_port(address, FakeKernel::Port::listening); }
  Peer* try_accept(const std::string& address);
  Peer& accept(const std::string& address);  // settles first; throws if nobody came

  void reload(const std::string& yaml);
  void begin_upgrade(size_t workers);
  bool is_upgrading() const { return giver_ != nullptr; }
  void move_batch();
  void bounce_batch();  // as when a hand-over is not acknowledged
  void upgrade();       // all of it

  bool run_turns(Random* random = nullptr);  // of every worker, or of some; whether any had work
  void settle();                             // until nothing more happens at this time; throws if that never comes
  void advance(Duration time);
  TimePoint next_turn() const;

  Engine& engine() { return *engines_.back(); }
  ConnectionInfo last_closed();
  std::string describe();  // what is still open
  void shut_down() { engines_.clear(); }

  FakeKernel kernel;
  TimePoint now = TimePoint(1h);
  std::list<Peer> peers;

 private:
  MigrationBatch take_batch(Engine& from);

  Descriptor lease_file_;
  const Spec* spec_;
  std::list<std::unique_ptr<Engine>> engines_;  // the last is the newest
  Engine* giver_ = nullptr;
  size_t next_mover_ = 0;
};

}  // namespace culvert::sim
