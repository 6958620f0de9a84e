#pragma once

#include "core/outlet/outlet.h"

namespace culvert {

// The outlet of a `mirror` step. It never holds its client up: what it cannot send, it drops and counts.
class Mirror final : public Outlet {
 public:
  static constexpr size_t kMostUnsent = 4 * kMiB;

  Mirror(OutletClient& client, const OutletConfig& its_config);
  ~Mirror() override;

  void take(const Batch& batch) override;
  Pause blocked() const override { return Pause::none; }
  void finish(bool /*close_notify*/) override {}
  bool has_replied() const override { return true; }

  Placement placement() const override;
  void save(OutletRecord& record) override;
  void restore(OutletRecord& record) override;

 private:
  class Sender;

  Sender& sender_;  // outlives the client for long enough to deliver the rest, and then deletes itself
};

}  // namespace culvert
