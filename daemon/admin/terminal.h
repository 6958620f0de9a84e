#pragma once

#include <termios.h>

#include <csignal>

#include "core/base/time.h"
#include "core/net/descriptor.h"
#include "daemon/admin/dashboard.h"

namespace culvert::admin {

// Takes over the terminal on standard input and output, and puts it back when destroyed.
class Terminal {
 public:
  enum class Event : uint8_t { time, redraw, quit };

  Terminal();  // throws if there is none
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  ScreenSize size() const;
  void show(const Lines& lines);
  Event wait_until(TimePoint deadline);

 private:
  termios saved_mode_{};
  sigset_t saved_signals_{};
  Descriptor signals_;
};

}  // namespace culvert::admin
