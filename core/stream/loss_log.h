#pragma once

#include <array>
#include <map>
#include <string>

#include "core/base/scheduler.h"
#include "core/stats/loss_reason.h"

namespace culvert {

// One worker's warnings about lost messages: for each upstream one at once, and then one every ten seconds with all
// that were lost meanwhile.
class LossLog final : public Task {
 public:
  explicit LossLog(Scheduler& scheduler) : scheduler_(scheduler) {}

  // `server` is empty if they had none.
  void add(const std::string& upstream, std::string_view server, LossReason reason, size_t messages);
  void flush();

  void run() override;
  void recover(const std::exception& /*error*/) override {}

 private:
  struct Entry {
    std::array<uint64_t, kLossReasonNames.size()> unlogged{};
    std::string last_server{};
    TimePoint quiet_until{};
  };

  static bool write(const std::string& upstream, Entry& entry);

  Scheduler& scheduler_;
  std::map<std::string, Entry> entries_;
};

}  // namespace culvert
