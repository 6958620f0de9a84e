#pragma once

#include <sys/epoll.h>

#include <array>
#include <chrono>
#include <string>

#include "tape.h"

namespace load {

using Clock = std::chrono::steady_clock;

class Watcher {
 public:
  virtual ~Watcher() = default;
  virtual void on_events(uint32_t events) = 0;
};

// The epoll set of the program's one thread, and the buffer that all of its sockets read into.
class EventLoop {
 public:
  void watch(int operation, int fd, uint32_t events, Watcher& watcher) const {
    epoll_event event{.events = events, .data = {.ptr = &watcher}};
    epoll_ctl(poll_, operation, fd, &event);
  }

  void turn(int timeout_ms) {
    const int count = epoll_wait(poll_, events_.data(), static_cast<int>(events_.size()), timeout_ms);
    for (int i = 0; i < count; ++i) static_cast<Watcher*>(events_[i].data.ptr)->on_events(events_[i].events);
  }

  // It has kChunk bytes.
  char* buffer() { return buffer_.data(); }

 private:
  const int poll_ = epoll_create1(0);
  std::array<epoll_event, 256> events_{};
  std::string buffer_ = std::string(kChunk, '\0');
};

}  // namespace load
