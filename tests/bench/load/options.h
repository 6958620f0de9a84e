#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace load {

// How long an end goes on reading after an event. That decides how messages bunch up in the proxy, and so what they
// cost it: figures can be compared only if they were taken in the same way.
enum class Reads : uint8_t {
  once,           // one read and one write, with level-triggered events
  until_short,    // until a read does not fill the buffer
  until_blocked,  // until a read would block
};

// The command line, on which each member is NAME=VALUE. A flag is 0 or 1.
struct Options {
  std::string proxy;    // IPV4:PORT or unix:PATH
  std::string servers;  // such addresses, with commas between them
  std::string tape;     // see Tape::open()
  size_t connections = 1;
  size_t depth = 1;  // exchanges that each client keeps in flight
  size_t sip = 0;    // if set, clients read only so many bytes each millisecond
  size_t rest = 0;   // microseconds of sleep before each exchange
  Reads reads = Reads::until_short;
  bool churn = false;   // clients reconnect for each exchange
  bool waits = false;   // a client writes only once epoll has reported its new connection
  bool steady = false;  // a run ends on time, and leaves what is in flight to the next
  bool laps = false;    // a run ends only after whole passes of the tape, so that each has the same mix
  bool timed = false;   // the report has percentiles of the round trips, which needs a depth of 1
  bool dns = false;     // servers mark each DNS message as a response

  std::string pem;  // the certificate and its key
  std::string tls_version = "1.3";
  bool client_tls = false;
  bool server_tls = false;
  bool resume = false;  // a client that reconnects must get its session back
};

Options parse_options(std::span<char*> words);

}  // namespace load
