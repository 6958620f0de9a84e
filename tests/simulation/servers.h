#pragma once

#include "tests/simulation/checks.h"

namespace culvert::sim {

// A server's end of one connection. It echoes each request, in the framing of replies.
class ServerSession {
 public:
  ServerSession(Peer& peer, const Plan& plan, Checks& checks, Random& random);

  void step(bool is_calm);
  void fail();
  bool is_done() const { return peer_.is_closed(); }

 private:
  bool read_requests();  // whether none is left

  Peer& peer_;
  const Plan& plan_;
  Checks& checks_;
  Random& random_;
  std::vector<std::string> replies_;  // held back
  LatestNumbers latest_;
  bool only_reads_ = false;
  bool has_read_all_ = false;
};

// A mirror's end of one connection. Some answer, which must reach nobody.
class MirrorSession {
 public:
  MirrorSession(Peer& peer, size_t mirror, Checks& checks, Random& random);

  void step();
  void fail() { peer_.close(random_.one_in(2)); }
  bool is_done() const { return peer_.is_closed(); }

 private:
  Peer& peer_;
  size_t mirror_;
  Checks& checks_;
  Random& random_;
  bool answers_;
  LatestNumbers latest_;
};

}  // namespace culvert::sim
