#include "core/runtime/dns_lookup.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <map>

#include "core/runtime/dns_channel.h"
#include "core/runtime/dns_search.h"

namespace culvert {
namespace {

constexpr std::string_view kSrvPrefix = "srv:";
constexpr Duration kHostsFileTtl = 10s;
constexpr size_t kMostTargetsAtOnce = 16;  // a burst of more could overflow a DNS server's socket

}  // namespace

class DnsLookup : public std::enable_shared_from_this<DnsLookup> {
 public:
  DnsLookup(boost::asio::io_context& io, const std::vector<Endpoint>& servers, bool is_service,
            std::function<void(DnsResult)> done)
      : io_(io), channel_(io, servers, is_service), done_(std::move(done)), is_service_(is_service) {}

  void start(const std::string& name) {
    if (std::vector<IpAddress> known = is_service_ ? std::vector<IpAddress>() : channel_.read_hosts_file(name);
        !known.empty()) {
      result_ = {.targets = {{.addresses = std::move(known)}}, .ttl = kHostsFileTtl};
      return finish(Outcome::found);
    }
    candidates_ = DnsSearch::of_system().candidates(name);
    search();
  }

 private:
  using Outcome = DnsResult::Outcome;
  using Query = DnsChannel::Query;

  void search() {
    const std::string& name = candidates_[searched_++];
    const auto then = [this](DnsReply reply) { take_candidate(std::move(reply)); };
    is_service_ ? channel_.ask(name, Query::srv, then) : ask_addresses(name, "", then);
  }

  // After a failure the name may well exist here, and in the next domain the same name is another service.
  void take_candidate(DnsReply reply) {
    if (is_service_ ? !reply.targets.empty() : !reply.addresses.empty()) {
      result_.ttl = reply.ttl;
      if (is_service_) return take_targets(std::move(reply.targets));
      result_.targets = {{.addresses = std::move(reply.addresses)}};
      return finish(Outcome::found);
    }
    if (!reply.error.empty()) return finish(Outcome::failed, reply.error);
    exists_ |= reply.exists;
    if (searched_ < candidates_.size()) return search();
    finish(Outcome::missing, !exists_      ? "no such name"
                             : is_service_ ? "it has no SRV record"
                                           : "the name has no address");
  }

  void ask_addresses(const std::string& name, const std::string& target, const std::function<void(DnsReply)>& done) {
    const auto first = std::make_shared<std::optional<DnsReply>>();
    for (const Query query : {Query::a, Query::aaaa}) {
      channel_.ask(name, query, [this, first, target, query, done](DnsReply reply) {
        if (!*first) return void(*first = std::move(reply));
        done(query == Query::a ? join(target, std::move(reply), **first) : join(target, std::move(**first), reply));
      });
    }
  }

  // NXDOMAIN for A settles a failed AAAA query. The reverse does not hold, since some servers give NXDOMAIN for AAAA
  // whenever a name has only IPv4 addresses.
  DnsReply join(const std::string& target, DnsReply ipv4, const DnsReply& ipv6) {
    if (!ipv4.exists && !ipv6.error.empty()) return ipv4;
    if (!ipv4.error.empty()) result_.unanswered.emplace(target, true);
    if (!ipv6.error.empty()) result_.unanswered.emplace(target, false);
    DnsReply both = std::move(ipv4);
    both.addresses.insert(both.addresses.end(), ipv6.addresses.begin(), ipv6.addresses.end());
    both.ttl = std::min(both.ttl, ipv6.ttl);
    both.exists |= ipv6.exists;
    if (both.error.empty()) both.error = ipv6.error;
    return both;
  }

  // A target of "." says that the service is not offered.
  void take_targets(std::vector<ServiceTarget> targets) {
    std::erase_if(targets, [](const ServiceTarget& target) { return target.host.empty() || target.port == 0; });
    if (targets.empty()) return finish(Outcome::missing, "its SRV records name no host and port");
    result_.targets = std::move(targets);
    for (ServiceTarget& target : result_.targets) {
      if (target.addresses.empty()) unasked_[target.host].push_back(&target);
    }
    ask_targets();
  }

  void ask_targets() {
    for (; !unasked_.empty() && asking_ < kMostTargetsAtOnce; ++asking_) {
      const auto next = unasked_.extract(unasked_.begin());
      ask_addresses(next.key(), next.key(), [this, targets = next.mapped()](const DnsReply& reply) {
        for (ServiceTarget* target : targets) target->addresses = reply.addresses;
        result_.ttl = std::min(result_.ttl, reply.ttl);
        if (reply.addresses.empty()) note_fault(targets.front()->host, reply.error);
        --asking_;
        ask_targets();
      });
    }
    if (asking_ > 0) return;
    const auto has_address = [](const ServiceTarget& target) { return !target.addresses.empty(); };
    const bool is_known = std::ranges::any_of(result_.targets, has_address);
    finish(is_known ? Outcome::found : result_.unanswered.empty() ? Outcome::missing : Outcome::failed, result_.error);
  }

  // Replies come in any order, and the same faults must give the same error.
  void note_fault(const std::string& host, const std::string& error) {
    const std::string fault = fmt::format("its target {}: {}", host, error.empty() ? "the name has no address" : error);
    result_.error = result_.error.empty() ? fault : std::min(result_.error, fault);
  }

  void finish(Outcome outcome, std::string error = {}) {
    result_.outcome = outcome;
    result_.error = std::move(error);
    boost::asio::post(io_, [weak = weak_from_this()] {
      if (const std::shared_ptr<DnsLookup> self = weak.lock()) self->done_(std::move(self->result_));
    });
  }

  boost::asio::io_context& io_;
  DnsChannel channel_;
  std::function<void(DnsResult)> done_;
  DnsResult result_;
  std::vector<std::string> candidates_;
  size_t searched_ = 0;
  std::map<std::string, std::vector<ServiceTarget*>> unasked_;  // by host
  size_t asking_ = 0;
  bool is_service_;
  bool exists_ = false;  // one of the candidates does
};

std::shared_ptr<DnsLookup> look_up(boost::asio::io_context& io, const std::string& name,
                                   const std::vector<Endpoint>& servers, std::function<void(DnsResult)> done) {
  const bool is_service = name.starts_with(kSrvPrefix);
  auto lookup = std::make_shared<DnsLookup>(io, servers, is_service, std::move(done));
  lookup->start(name.substr(is_service ? kSrvPrefix.size() : 0));
  return lookup;
}

}  // namespace culvert
