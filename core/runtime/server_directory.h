#pragma once

#include <array>
#include <map>
#include <set>

#include "core/migration/engine_state.h"
#include "core/runtime/located_server.h"
#include "core/upstream/upstream.h"

namespace culvert {

// One upstream's Server objects by address, what they are called, and which are drained. A server keeps its object
// through reloads and DNS answers, and one that has left the upstream is known for as long as it has connections. The
// UpstreamRegistry owns it, on the control thread.
class ServerDirectory {
 public:
  void inherit(const UpstreamState& state);  // from an earlier engine
  void restore(Server& server);              // gives it what was inherited for it, once
  void forget_inherited() { inherited_.clear(); }

  // Finds or makes the server at one of the addresses of an entry of `servers`.
  Member member_for(const Upstream& upstream, const ServerSpec& server, const LocatedServer& place);
  void label(const std::vector<Member>& members) const;  // every server, given the current ones
  void forget_unused();

  std::vector<Member> all() const;  // with only `server` and `host`
  const std::string& dns_name_of(const Server& server) const {
    return servers_.at(server.address.to_string()).dns_name;
  }

  // `server` is as an operator gives it. These throw std::invalid_argument if it is unknown.
  void set_drain(const UpstreamSpec& spec, const std::string& server, Drain drain);
  size_t connections_to(const UpstreamSpec& spec, const std::string& server) const;
  std::vector<std::string> drained() const { return {drained_.begin(), drained_.end()}; }

  std::map<std::string, ServerTotals> totals() const;
  void add_totals(const std::map<std::string, ServerTotals>& earlier);

 private:
  struct Known {
    std::weak_ptr<Server> server;
    std::string host;
    std::string dns_name;
    std::string name;  // from the file

    // What `drain` may call it together with others: HOST:PORT, srv:NAME, and its name.
    std::array<std::string, 3> groups(const Server& its_server) const;
  };

  std::string spelling_of(const UpstreamSpec& spec, const std::string& server) const;
  std::vector<std::shared_ptr<Server>> servers_called(const UpstreamSpec& spec, const std::string& name) const;

  std::map<std::string, Known> servers_;  // by address
  std::set<std::string> drained_;         // addresses, names, HOST:PORT and srv:NAME
  std::map<std::string, ServerState> inherited_;
};

}  // namespace culvert
