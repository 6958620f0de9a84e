#pragma once

#include "core/outlet/outlet.h"

namespace culvert {

// Sends each request back as its reply.
class Echo final : public Outlet {
 public:
  Echo(OutletClient& client, const OutletConfig& its_config) : Outlet(its_config), client_(client) {}

  void take(const Batch& requests) override { client_.take_replies(config(), requests); }
  Pause blocked() const override { return client_.replies_blocked(config()); }
  void finish(bool /*close_notify*/) override { is_finished_ = true; }
  bool has_replied() const override { return is_finished_; }

 private:
  OutletClient& client_;
  bool is_finished_ = false;
};

}  // namespace culvert
