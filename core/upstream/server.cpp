#include "core/upstream/server.h"

#include <algorithm>

#include "core/base/hash.h"

namespace culvert {

Server::Server(const std::string& upstream, const Address& where, std::shared_ptr<WaitingLine> its_line)
    : address(where),
      socket_address(where.needs_dns() ? SocketAddress() : SocketAddress(where)),
      name(where.to_string()),
      hash(stable_hash(name)),
      lease_keys{hash, mix(hash + stable_hash(upstream))},
      line(std::move(its_line)) {}

void Server::set_label(const std::string& label) {
  if (label == *label_) return;
  const auto known = std::ranges::find(labels_, label);
  label_ = known != labels_.end() ? &*known : &labels_.emplace_back(label);
}

std::string Server::last_error() const {
  const std::lock_guard lock(mutex_);
  return last_error_;
}

Server::WallTime Server::last_error_at() const {
  const std::lock_guard lock(mutex_);
  return last_error_at_;
}

void Server::set_last_error(std::string error, WallTime time) {
  const std::lock_guard lock(mutex_);
  last_error_ = std::move(error);
  last_error_at_ = time;
  has_recovered = false;
}

std::string Server::exchange_check_answer(std::string answer) {
  const std::lock_guard lock(mutex_);
  check_answer_.swap(answer);
  return answer;
}

Health HealthStreak::next(Health current, bool passed, uint32_t rise, uint32_t fall) {
  const Health verdict = passed ? Health::passing : Health::failing;
  if (current != Health::unchecked && current != verdict && ++against_ < (passed ? rise : fall)) return current;
  against_ = 0;
  return verdict;
}

}  // namespace culvert
