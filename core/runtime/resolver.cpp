#include "core/runtime/resolver.h"

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <deque>
#include <map>

#include "core/base/log.h"
#include "core/runtime/dns_lookup.h"

namespace culvert {
namespace {

constexpr Duration kShortestTtl = 1s;
constexpr Duration kLongestTtl = 5min;
constexpr Duration kHostsFileTtl = 10s;
constexpr Duration kFirstDnsRetry = 250ms;
constexpr Duration kLongestDnsRetry = 5s;
constexpr size_t kMostLookupsAtOnce = 64;  // each holds a socket, and a burst of more would overflow a DNS server's

void keep_missing_family(const std::vector<IpAddress>& earlier, std::vector<IpAddress>& latest) {
  const bool is_v4 = latest.front().is_v4();
  const auto is_other_family = [is_v4](const IpAddress& ip) { return ip.is_v4() != is_v4; };
  if (std::ranges::any_of(latest, is_other_family)) return;
  std::ranges::copy_if(earlier, std::back_inserter(latest), is_other_family);
  std::ranges::sort(latest);
}

std::string describe(const Resolver::Answer& answer) {
  if (!answer.error.empty()) return answer.error;
  std::string list;
  for (const IpAddress& ip : answer.addresses) list += (list.empty() ? "" : ", ") + ip.to_string();
  return list;
}

}  // namespace

class Resolver::Impl {
 public:
  Impl(boost::asio::io_context& io, std::function<void(const std::string&)> changed)
      : io_(io), changed_(std::move(changed)) {}

  void follow(const std::vector<std::string>& hosts, const std::vector<Endpoint>& servers) {
    const bool has_new_servers = std::exchange(servers_, servers) != servers;
    auto earlier = std::exchange(names_, {});
    for (const std::string& host : hosts) {
      std::shared_ptr<Name>& name = names_[host];
      if (name) continue;
      const auto known = earlier.find(host);
      const bool is_new = known == earlier.end();
      name = is_new ? std::make_shared<Name>(io_, host) : known->second;
      if (is_new || has_new_servers) enqueue(name);
    }
    std::erase_if(running_, [&](const auto& entry) { return !names_.contains(entry.first); });
    earlier.clear();
    start_lookups();
  }

  void seed(const std::string& host, std::vector<IpAddress> addresses) {
    const auto found = names_.find(host);
    if (found == names_.end() || addresses.empty() || !found->second->answer.addresses.empty()) return;
    std::ranges::sort(addresses);
    found->second->answer.addresses = std::move(addresses);
    announce(found->second);
  }

  const Answer& answer(const std::string& host) const {
    static const Answer none;
    const auto found = names_.find(host);
    return found == names_.end() ? none : found->second->answer;
  }

 private:
  // Only names_ owns these, so a handler that can lock one knows that the resolver is still there.
  struct Name {
    Name(boost::asio::io_context& io, std::string text) : host(std::move(text)), timer(io) {}

    std::string host;
    boost::asio::steady_timer timer;
    Answer answer;
    Duration retry = kFirstDnsRetry;
    bool is_queued = false;
  };

  void enqueue(const std::shared_ptr<Name>& name) {
    name->timer.cancel();
    running_.erase(name->host);
    if (!std::exchange(name->is_queued, true)) queue_.push_back(name);
  }

  void start_lookups() {
    for (; !queue_.empty() && running_.size() < kMostLookupsAtOnce; queue_.pop_front()) {
      const std::shared_ptr<Name> name = queue_.front().lock();
      if (!name) continue;
      name->is_queued = false;
      running_[name->host] = look_up(io_, name->host, servers_, [this, host = name->host](DnsResult result) {
        running_.erase(host);
        settle(names_.at(host), std::move(result));
        start_lookups();
      });
    }
  }

  void settle(const std::shared_ptr<Name>& name, DnsResult result) {
    Answer& answer = name->answer;
    const bool is_good = result.error.empty();
    if (is_good && result.lost_queries) keep_missing_family(answer.addresses, result.addresses);
    if (!answer.settled || answer.error != result.error || (is_good && answer.addresses != result.addresses)) {
      announce(name);
    }
    answer.settled = true;
    answer.error = std::move(result.error);
    if (is_good) answer.addresses = std::move(result.addresses);

    const Duration ttl = std::clamp(result.ttl.value_or(kHostsFileTtl), kShortestTtl, kLongestTtl);
    const Duration wait = is_good ? ttl : name->retry;
    if (log::enabled(log::Level::debug)) {
      log::debug("DNS: {}: {}; asking again in {:g}s", name->host, describe(answer), to_seconds(wait));
    }
    name->timer.expires_after(wait);
    name->retry = is_good ? kFirstDnsRetry : std::min(2 * name->retry, kLongestDnsRetry);
    name->timer.async_wait([this, weak = std::weak_ptr(name)](const boost::system::error_code& error) {
      const std::shared_ptr<Name> due = weak.lock();
      if (error || !due) return;
      enqueue(due);
      start_lookups();
    });
  }

  void announce(const std::shared_ptr<Name>& name) {
    boost::asio::post(io_, [this, weak = std::weak_ptr(name), host = name->host] {
      if (!weak.expired()) changed_(host);
    });
  }

  boost::asio::io_context& io_;
  std::function<void(const std::string&)> changed_;
  std::vector<Endpoint> servers_;
  std::map<std::string, std::shared_ptr<Name>> names_;
  std::deque<std::weak_ptr<Name>> queue_;
  std::map<std::string, std::shared_ptr<DnsLookup>> running_;
};

Resolver::Resolver(boost::asio::io_context& io, std::function<void(const std::string& host)> changed)
    : impl_(std::make_unique<Impl>(io, std::move(changed))) {}

Resolver::~Resolver() = default;

void Resolver::follow(const std::vector<std::string>& hosts, const std::vector<Endpoint>& servers) {
  impl_->follow(hosts, servers);
}

void Resolver::seed(const std::string& host, std::vector<IpAddress> addresses) {
  impl_->seed(host, std::move(addresses));
}

const Resolver::Answer& Resolver::answer(const std::string& host) const { return impl_->answer(host); }

}  // namespace culvert
