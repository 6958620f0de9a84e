// One thread that plays both ends of a proxy on loopback: clients that replay a tape, and servers that echo. Every
// byte that comes back is compared with the tape, so a wrong proxy cannot win.
//
//   load proxy=ADDRESS servers=ADDRESS[,ADDRESS]... tape=TAPE [NAME=VALUE]...
//
// options.h lists the names. It prints "ready". Then, for each number of seconds on standard input, it runs that long
// and prints a line of JSON. Unless it is `steady`, it first waits for what is in flight, so that the proxy is idle
// before and after, and all of its work belongs to the exchanges counted.
#include <csignal>
#include <iostream>
#include <list>
#include <sstream>

#include "client.h"
#include "echo_server.h"
#include "fail.h"
#include "tls.h"

namespace load {
namespace {

using namespace std::chrono_literals;

class Load {
 public:
  explicit Load(const Options& options)
      : options_(options), group_{options, Tape::open(options.tape), Address(options.proxy), client_context(options)} {
    SSL_CTX* const context = server_context(options);
    std::istringstream list(options.servers);
    for (std::string text; std::getline(list, text, ',');)
      servers_.emplace_back(loop_, options, context, Address(text));
  }

  void run_for(std::chrono::duration<double> time) {
    connect_clients();
    group_.exchanges = 0;
    group_.round_trips.clear();
    const auto start = Clock::now();
    if (!options_.steady) {
      for (Client& client : clients_) client.start();
    }
    while (Clock::now() < start + time) turn();
    if (!options_.steady) {
      for (Client& client : clients_) client.stop(options_.laps ? group_.tape.requests.ends.size() : 1);
      settle();
    }
    report(Clock::now() - start);
  }

 private:
  // Each starts elsewhere on the tape, so that mix-ups show. A load that is not steady may have thousands, and so
  // connects a few at a time, lest a backlog overflow.
  void connect_clients() {
    while (clients_.size() < options_.connections) {
      Client& client = clients_.emplace_back(loop_, group_, clients_.size() * 127);
      if (options_.steady) {
        client.start();
      } else if (group_.in_flight == 100 || clients_.size() == options_.connections) {
        settle();
      }
    }
  }

  void settle() {
    for (const auto deadline = Clock::now() + 20s; group_.in_flight > 0; turn()) {
      if (Clock::now() > deadline) fail("replies are missing");
    }
  }

  void turn() {
    loop_.turn(options_.steady ? 20 : 1);
    if (!options_.sip || Clock::now() < next_sip_) return;
    next_sip_ = Clock::now() + 1ms;
    for (Client& client : clients_) client.sip();
  }

  void report(Clock::duration time) {
    std::cout << R"({"exchanges": )" << group_.exchanges << R"(, "seconds": )" << time / 1.0s;
    auto& trips = group_.round_trips;
    if (const size_t count = trips.size()) {
      // Sorting them all would hold up a steady load between its warm-up and its run.
      for (const size_t percent : {50, 99}) {
        const auto nth = trips.begin() + static_cast<ptrdiff_t>(count * percent / 100);
        std::ranges::nth_element(trips, nth);
        std::cout << R"(, "p)" << percent << R"(_us": )" << *nth / 1.0us;
      }
    }
    std::cout << "}" << std::endl;
  }

  const Options& options_;
  EventLoop loop_;
  ClientGroup group_;
  std::list<EchoServer> servers_;
  std::list<Client> clients_;
  Clock::time_point next_sip_;
};

}  // namespace
}  // namespace load

int main(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);
  const load::Options options = load::parse_options({argv + 1, argv + argc});
  load::Load traffic(options);
  std::cout << "ready" << std::endl;
  for (double seconds = 0; std::cin >> seconds;) traffic.run_for(std::chrono::duration<double>(seconds));
}
