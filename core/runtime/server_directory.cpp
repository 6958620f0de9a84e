#include "core/runtime/server_directory.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/text.h"

namespace culvert {

std::array<std::string, 3> ServerDirectory::Known::groups(const Server& its_server) const {
  const Address by_host{.kind = Address::Kind::host, .port = its_server.address.port, .name = host};
  return {by_host.to_string(), dns_name, name};
}

void ServerDirectory::inherit(const UpstreamState& state) {
  drained_ = {state.drained.begin(), state.drained.end()};
  inherited_ = state.servers;
}

void ServerDirectory::restore(Server& server) {
  const auto inherited = inherited_.extract(server.name);
  if (!inherited) return;
  const ServerState& state = inherited.mapped();
  if (state.checked) server.health = state.healthy ? Health::passing : Health::failing;
  server.down_until = state.down_until;
  server.returned_at = state.returned_at;
  server.reserved = state.places;
  server.strikes = state.strikes;
  server.ejected_until = state.ejected_until;
  server.set_last_error(state.last_error, state.last_error_at.value_or(std::chrono::system_clock::now()));
}

Member ServerDirectory::member_for(const Upstream& upstream, const ServerSpec& server, const LocatedServer& place) {
  const Address& address = place.address;
  Known& known = servers_[address.to_string()];
  std::shared_ptr<Server> found = known.server.lock();
  if (!found) known.server = found = std::make_shared<Server>(upstream.name, address, upstream.line);
  known.host = place.host;
  known.name = server.name;
  known.dns_name = dns_name_for(server.address);
  const auto is_listed = [this](const std::string& name) { return drained_.contains(name); };
  const bool is_drained = is_listed(found->name) || std::ranges::any_of(known.groups(*found), is_listed);
  if (is_drained && found->drain == Drain::no) found->drain = Drain::gently;
  return {std::move(found),   place.weight, place.rank > 0, known.host,
          server.health_port, place.rank,   server.name,    server.max_connections};
}

// A name stands alone only for its one current address, so that no two servers have the same label.
void ServerDirectory::label(const std::vector<Member>& members) const {
  std::map<std::string_view, const Server*> holders;  // null for a name with several
  for (const Member& member : members) {
    const auto [holder, is_first] = holders.emplace(member.name, member.server.get());
    if (!is_first) holder->second = nullptr;
  }
  for (const auto& [address, known] : servers_) {
    const std::shared_ptr<Server> server = known.server.lock();
    if (!server) continue;
    const auto holder = holders.find(known.name);
    const bool is_alone = holder != holders.end() && holder->second == server.get();
    server->set_label(known.name.empty() ? address : is_alone ? known.name : known.name + "/" + address);
  }
}

void ServerDirectory::forget_unused() {
  std::erase_if(servers_, [](const auto& known) { return known.second.server.expired(); });
}

std::vector<Member> ServerDirectory::all() const {
  std::vector<Member> members;
  for (const auto& [address, known] : servers_) {
    if (auto server = known.server.lock()) members.push_back({.server = std::move(server), .host = known.host});
  }
  return members;
}

// A name is taken as it is, and an address in its usual spelling.
std::string ServerDirectory::spelling_of(const UpstreamSpec& spec, const std::string& server) const {
  if (server.empty()) throw std::invalid_argument("give the server's name or address");
  const auto is_called = [&server](const auto& known) {
    const std::shared_ptr<Server> found = known.second.server.lock();
    return found && (known.second.name == server || found->label() == server);
  };
  if (const auto known = std::ranges::find_if(servers_, is_called); known != servers_.end()) {
    return known->second.name == server ? server : known->first;
  }
  if (drained_.contains(server) || std::ranges::count(spec.servers, server, &ServerSpec::name) > 0) {
    return server;
  }
  if (const std::optional<Address> host = Address::parse_host(server); host && spec.has_same_port) {
    return host->to_string();
  }
  if (server.find(':') != std::string::npos) return Address::parse(server).to_string();
  throw std::invalid_argument(fmt::format("upstream {} has no server {}", spec.name, printable(server)));
}

std::vector<std::shared_ptr<Server>> ServerDirectory::servers_called(const UpstreamSpec& spec,
                                                                     const std::string& name) const {
  std::vector<std::shared_ptr<Server>> matches;
  for (const auto& [address, known] : servers_) {
    const std::shared_ptr<Server> server = known.server.lock();
    if (server && (address == name || std::ranges::count(known.groups(*server), name) > 0)) matches.push_back(server);
  }
  const auto is_called = [&name](const ServerSpec& server) {
    return server.address.to_string() == name || server.name == name;
  };
  if (matches.empty() && !drained_.contains(name) && std::ranges::none_of(spec.servers, is_called)) {
    throw std::invalid_argument(fmt::format("upstream {} has no server {}", spec.name, printable(name)));
  }
  return matches;
}

void ServerDirectory::set_drain(const UpstreamSpec& spec, const std::string& server, Drain drain) {
  const std::string name = spelling_of(spec, server);
  for (const auto& match : servers_called(spec, name)) {
    if (match->drain.exchange(drain) != Drain::no && drain == Drain::no) match->returned_at = Clock::now();
    if (drain != Drain::no) continue;
    drained_.erase(match->name);
    // One address of a drained name comes back: the others stay out under their own.
    for (const std::string& group : servers_.at(match->name).groups(*match)) {
      if (group == name || !drained_.contains(group)) continue;
      for (const auto& sibling : servers_called(spec, group)) {
        if (sibling->drain != Drain::no) drained_.insert(sibling->name);
      }
      drained_.erase(group);
    }
  }
  if (drain == Drain::no) {
    drained_.erase(name);
  } else {
    drained_.insert(name);
  }
}

size_t ServerDirectory::connections_to(const UpstreamSpec& spec, const std::string& server) const {
  size_t count = 0;
  for (const auto& match : servers_called(spec, spelling_of(spec, server))) {
    count += match->connections;
  }
  return count;
}

std::map<std::string, ServerTotals> ServerDirectory::totals() const {
  const TimePoint now = Clock::now();
  std::map<std::string, ServerTotals> by_address;
  for (const auto& [address, known] : servers_) {
    const std::shared_ptr<Server> server = known.server.lock();
    if (!server) continue;
    const ServerTraffic traffic = server->stats.report(now);
    by_address[address] = {server->connects, server->connect_failures, traffic.messages, traffic.bytes,
                           server->stats.reply_times(now)};
  }
  return by_address;
}

void ServerDirectory::add_totals(const std::map<std::string, ServerTotals>& earlier) {
  for (const auto& [address, counts] : earlier) {
    const auto known = servers_.find(address);
    if (const auto server = known == servers_.end() ? nullptr : known->second.server.lock()) {
      server->connects += counts.connects;
      server->connect_failures += counts.connect_failures;
      server->stats.add_earlier(counts.messages, counts.bytes, counts.reply_times, Clock::now());
    }
  }
}

}  // namespace culvert
