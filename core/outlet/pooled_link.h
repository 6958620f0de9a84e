#pragma once

#include "core/outlet/session_link.h"

namespace culvert {

// A link that a Pool's clients share. By itself it carries one-way messages.
class PooledLink : public SessionLink {
 public:
  using SessionLink::SessionLink;

  size_t room() const override;
  size_t push(const Batch& frames, FrameTag common) override;

  TimePoint quiet_until{};  // request_gap

 protected:
  void after_write() override;
  bool take_gap() override;
  void start_gap();
};

}  // namespace culvert
