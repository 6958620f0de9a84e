#include "core/stream/loss_log.h"

#include <numeric>
#include <utility>

#include "core/base/log.h"

namespace culvert {
namespace {

constexpr Duration kBetweenWarnings = 10s;

}  // namespace

void LossLog::add(const std::string& upstream, std::string_view server, LossReason reason, size_t messages) {
  Entry& entry = entries_[upstream];
  entry.unlogged[static_cast<size_t>(reason)] += messages;
  if (!server.empty()) entry.last_server = server;
  scheduler_.wake_at(*this, entry.quiet_until);
}

bool LossLog::write(const std::string& upstream, Entry& entry) {
  const uint64_t total = std::reduce(entry.unlogged.begin(), entry.unlogged.end());
  if (total == 0) return false;
  std::string causes;
  for (size_t reason = 0; reason < entry.unlogged.size(); ++reason) {
    const uint64_t count = std::exchange(entry.unlogged[reason], 0);
    if (count > 0) causes += fmt::format("{}{}: {}", causes.empty() ? "" : ", ", kLossReasonNames[reason], count);
  }
  if (!entry.last_server.empty()) causes += "; server " + std::exchange(entry.last_server, {});
  log::warn("upstream {}: {} message{} lost ({})", upstream, total, total == 1 ? " is" : "s are", causes);
  return true;
}

void LossLog::run() {
  for (auto next = entries_.begin(); next != entries_.end();) {
    Entry& entry = next->second;
    if (scheduler_.now() >= entry.quiet_until) {
      if (!write(next->first, entry)) {
        next = entries_.erase(next);
        continue;
      }
      entry.quiet_until = scheduler_.now() + kBetweenWarnings;
    }
    scheduler_.wake_at(*this, entry.quiet_until);
    ++next;
  }
}

void LossLog::flush() {
  for (auto& [upstream, entry] : entries_) write(upstream, entry);
}

}  // namespace culvert
