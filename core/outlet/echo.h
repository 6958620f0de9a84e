#pragma once

#include "core/connection/connection.h"

namespace culvert {

// Sends each request back as its reply.
class Echo final : public Destination {
 public:
  explicit Echo(Connection& connection) : connection_(connection) {}

  Pause blocked() const override { return connection_.replies_blocked(); }
  void take(const Batch& requests) override { connection_.take_replies(requests); }
  void finish(bool /*close_notify*/) override { is_finished_ = true; }
  bool has_replied() const override { return is_finished_; }

 private:
  Connection& connection_;
  bool is_finished_ = false;
};

}  // namespace culvert
