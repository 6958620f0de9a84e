#include "tests/support/dns_server.h"

#include <arpa/inet.h>
#include <arpa/nameser.h>

#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <sstream>

#include "tests/support/data.h"
#include "tests/support/server.h"

namespace culvert::test {

struct DnsServer::State {
  void serve_udp() {
    char query[NS_PACKETSZ];
    sockaddr_in peer{};
    socklen_t peer_size = sizeof peer;
    auto* from = reinterpret_cast<sockaddr*>(&peer);
    for (ssize_t size = 0; (size = ::recvfrom(udp.get(), query, sizeof query, 0, from, &peer_size)) > 0;) {
      const std::string reply = reply_to(std::string(query, size), NS_PACKETSZ);
      if (!reply.empty()) ::sendto(udp.get(), reply.data(), reply.size(), 0, from, peer_size);
    }
  }

  void serve_tcp(Socket& socket) {
    for (std::string length; (length = socket.read(2)).size() == 2;) {
      const size_t size = static_cast<uint8_t>(length[0]) << 8 | static_cast<uint8_t>(length[1]);
      const std::string reply = reply_to(socket.read(size), NS_MAXMSG);
      if (!reply.empty()) socket.send(prefixed(reply));
    }
  }

  // RFC 1035, section 4.1.
  std::string reply_to(const std::string& query, size_t longest) {
    std::string name;
    size_t at = NS_HFIXEDSZ;
    for (size_t size = 0; (size = static_cast<uint8_t>(query.at(at++))) > 0; at += size) {
      name += (name.empty() ? "" : ".") + query.substr(at, size);
    }
    const std::string type_and_class = query.substr(at, NS_QFIXEDSZ);
    const bool wants_ipv4 = type_and_class.starts_with(big_endian(ns_t_a, 2));

    const std::lock_guard lock(mutex);
    lookups[name] += wants_ipv4;
    if (is_silent || (wants_ipv4 && ignores_ipv4)) return "";

    const bool exists = zone.contains(name);
    std::string records;
    size_t count = 0;
    const auto add = [&](const std::string& data) {
      records += big_endian(0xc000 | NS_HFIXEDSZ, 2) + type_and_class + big_endian(ttl, 4) + prefixed(data);
      ++count;
    };
    const bool wants_srv = type_and_class.starts_with(big_endian(ns_t_srv, 2));
    for (const Service& service : exists&& wants_srv ? services[name] : std::vector<Service>()) {
      std::string data = big_endian(service.priority, 2) + big_endian(service.weight, 2) + big_endian(service.port, 2);
      std::istringstream labels(service.target);
      for (std::string label; std::getline(labels, label, '.');) data += big_endian(label.size(), 1) + label;
      add(data + '\0');
    }
    const bool fails = !wants_srv && failing.contains({name, wants_ipv4});
    for (const std::string& ip : exists && !wants_srv && !fails ? zone[name] : std::vector<std::string>()) {
      std::string bytes(wants_ipv4 ? NS_INADDRSZ : NS_IN6ADDRSZ, '\0');
      if (::inet_pton(wants_ipv4 ? AF_INET : AF_INET6, ip.c_str(), bytes.data()) == 1) add(bytes);
    }
    const bool is_truncated = at + NS_QFIXEDSZ + records.size() > longest;
    const size_t flags = 0x8580 | (is_truncated ? 0x200 : 0) |
                         (fails    ? ns_r_servfail
                          : exists ? ns_r_noerror
                                   : ns_r_nxdomain);
    return query.substr(0, 2) + big_endian(flags, 2) + big_endian(1, 2) + big_endian(is_truncated ? 0 : count, 2) +
           big_endian(0, 4) + query.substr(NS_HFIXEDSZ, at - NS_HFIXEDSZ) + type_and_class +
           (is_truncated ? "" : records);
  }

  std::mutex mutex;  // for the containers
  std::map<std::string, std::vector<std::string>> zone;
  std::map<std::string, std::vector<Service>> services;
  std::set<std::pair<std::string, bool>> failing;  // a name, and whether for IPv4
  std::map<std::string, size_t> lookups;
  std::atomic<uint32_t> ttl = 0;
  std::atomic<bool> is_silent = false;
  std::atomic<bool> ignores_ipv4 = false;
  Server tcp{[this](Socket& socket) { serve_tcp(socket); }};
  const Descriptor udp{::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  std::optional<Background> udp_thread;
};

DnsServer::DnsServer(uint32_t ttl) : state_(std::make_unique<State>()) {
  set_ttl(ttl);
  const sockaddr_in local{
      .sin_family = AF_INET, .sin_port = htons(std::stoi(port_of(address()))), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (::bind(state_->udp.get(), reinterpret_cast<const sockaddr*>(&local), sizeof local) != 0) {
    throw std::runtime_error("cannot bind " + address());
  }
  state_->udp_thread.emplace([state = state_.get()] { state->serve_udp(); });
}

// Linux wakes the reader even though the socket is not connected.
DnsServer::~DnsServer() { ::shutdown(state_->udp.get(), SHUT_RDWR); }

const std::string& DnsServer::address() const { return state_->tcp.address(); }

void DnsServer::answer(const std::string& name, std::vector<std::string> ips) {
  const std::lock_guard lock(state_->mutex);
  state_->zone[name] = std::move(ips);
}

void DnsServer::answer_srv(const std::string& name, std::vector<Service> records) {
  const std::lock_guard lock(state_->mutex);
  state_->zone.try_emplace(name);
  state_->services[name] = std::move(records);
}

void DnsServer::fail_ipv4_queries(const std::string& name) {
  const std::lock_guard lock(state_->mutex);
  state_->failing.emplace(name, true);
}

void DnsServer::fail_ipv6_queries(const std::string& name) {
  const std::lock_guard lock(state_->mutex);
  state_->failing.emplace(name, false);
}

void DnsServer::remove(const std::string& name) {
  const std::lock_guard lock(state_->mutex);
  state_->zone.erase(name);
}

void DnsServer::set_ttl(uint32_t seconds) { state_->ttl = seconds; }
void DnsServer::fall_silent() { state_->is_silent = true; }
void DnsServer::ignore_ipv4_queries() { state_->ignores_ipv4 = true; }

size_t DnsServer::lookups(const std::string& name) const {
  const std::lock_guard lock(state_->mutex);
  return state_->lookups[name];
}

}  // namespace culvert::test
