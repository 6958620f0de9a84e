#include "core/runtime/dns_answer.h"

#include <algorithm>
#include <map>
#include <utility>

namespace culvert {
namespace {

constexpr Duration kShortestTtl = 1s;
constexpr Duration kLongestDnsRetry = 5s;

template <class T>
void sort_as_set(std::vector<T>& items) {
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

}  // namespace

Duration DnsHistory::take(DnsResult result, Duration max_ttl, TimePoint now) {
  answer.settled = true;
  answer.error = result.error;
  Duration wait = std::min(std::max(result.ttl, kShortestTtl), max_ttl);
  if (result.outcome == DnsResult::Outcome::found) {
    missing_since_.reset();
    replace(result);
  } else if (result.outcome == DnsResult::Outcome::missing) {
    // A name may vanish for a moment while its records are replaced. Later, its addresses may be another's.
    if (!missing_since_) missing_since_ = now;
    const Duration left = max_ttl - (now - *missing_since_);
    if (left <= Duration::zero()) answer = {.settled = true, .error = result.error};
    if (!answer.is_empty()) wait = std::min(wait, left);
  }
  if (!answer.error.empty()) wait = std::min(wait, retry_);
  retry_ = answer.error.empty() ? kFirstRetry : std::min(2 * retry_, kLongestDnsRetry);
  return wait;
}

void DnsHistory::replace(DnsResult& result) {
  std::map<std::string, std::vector<IpAddress>> earlier{{"", std::exchange(answer.addresses, {})}};
  for (ServiceTarget& target : std::exchange(answer.targets, {})) earlier[target.host] = std::move(target.addresses);
  for (ServiceTarget& target : result.targets) {
    for (const IpAddress& ip : earlier[target.host]) {
      if (result.unanswered.contains({target.host, ip.is_v4()})) target.addresses.push_back(ip);
    }
    sort_as_set(target.addresses);
    if (target.host.empty()) {
      answer.addresses = std::move(target.addresses);
    } else if (!target.addresses.empty()) {
      answer.targets.push_back(std::move(target));
    }
  }
  sort_as_set(answer.targets);
}

}  // namespace culvert
