#include "tests/support/dns_server.h"

#include <arpa/inet.h>
#include <arpa/nameser.h>

#include <atomic>
#include <mutex>
#include <sstream>

#include "tests/support/data.h"
#include "tests/support/server.h"

namespace culvert::test {

struct DnsServer::State {
  void serve() {
    char query[NS_PACKETSZ];
    sockaddr_in peer{};
    socklen_t peer_size = sizeof peer;
    auto* from = reinterpret_cast<sockaddr*>(&peer);
    for (ssize_t size = 0; (size = ::recvfrom(socket.get(), query, sizeof query, 0, from, &peer_size)) > 0;) {
      const std::string reply = reply_to(std::string(query, size));
      if (!reply.empty()) ::sendto(socket.get(), reply.data(), reply.size(), 0, from, peer_size);
    }
  }

  // RFC 1035, section 4.1.
  std::string reply_to(const std::string& query) {
    const std::lock_guard lock(mutex);
    const size_t name_size = query.find('\0', NS_HFIXEDSZ) + 1 - NS_HFIXEDSZ;
    const std::string question = query.substr(NS_HFIXEDSZ, name_size + NS_QFIXEDSZ);
    const bool ours = question.starts_with(labels);
    queries += ours;
    if (silent) return "";

    const bool exists = ours && !ips.empty();
    const bool wants_ipv4 = question.substr(name_size, 2) == big_endian(ns_t_a, 2);
    std::string records;
    size_t count = 0;
    for (const std::string& ip : ips) {
      std::string bytes(wants_ipv4 ? NS_INADDRSZ : NS_IN6ADDRSZ, '\0');
      if (!exists || ::inet_pton(wants_ipv4 ? AF_INET : AF_INET6, ip.c_str(), bytes.data()) != 1) continue;
      records += big_endian(0xc000 | NS_HFIXEDSZ, 2) + question.substr(name_size) + big_endian(1, 4) + prefixed(bytes);
      ++count;
    }
    return query.substr(0, 2) + big_endian(0x8580 | (exists ? ns_r_noerror : ns_r_nxdomain), 2) + big_endian(1, 2) +
           big_endian(count, 2) + big_endian(0, 4) + question + records;
  }

  const std::string address = free_address();
  const Descriptor socket{::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  std::string labels;
  std::mutex mutex;
  std::vector<std::string> ips;
  std::atomic<bool> silent = false;
  std::atomic<size_t> queries = 0;
  std::optional<Background> thread;
};

DnsServer::DnsServer(const std::string& name) : state_(std::make_unique<State>()) {
  std::istringstream parts(name);
  for (std::string label; std::getline(parts, label, '.');) state_->labels += prefixed(label, 1);
  state_->labels += '\0';
  const sockaddr_in local{
      .sin_family = AF_INET, .sin_port = htons(std::stoi(port_of(address()))), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (::bind(state_->socket.get(), reinterpret_cast<const sockaddr*>(&local), sizeof local) != 0) {
    throw std::runtime_error("cannot bind " + address());
  }
  state_->thread.emplace([state = state_.get()] { state->serve(); });
}

// Linux wakes the reader even though the socket is not connected.
DnsServer::~DnsServer() { ::shutdown(state_->socket.get(), SHUT_RDWR); }

const std::string& DnsServer::address() const { return state_->address; }

void DnsServer::answer(std::vector<std::string> ips) {
  const std::lock_guard lock(state_->mutex);
  state_->ips = std::move(ips);
}

void DnsServer::fall_silent() { state_->silent = true; }
size_t DnsServer::queries() const { return state_->queries; }

}  // namespace culvert::test
