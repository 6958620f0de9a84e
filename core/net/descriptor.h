#pragma once

#include <unistd.h>

#include <memory>
#include <utility>

namespace culvert {

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    const Descriptor old(std::exchange(fd_, other.release()));
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) ::close(fd_);
  }

  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// For listening sockets, of which there may be too many to duplicate.
using SharedDescriptor = std::shared_ptr<const Descriptor>;

inline SharedDescriptor shared_descriptor(Descriptor descriptor) {
  return std::make_shared<const Descriptor>(std::move(descriptor));
}

}  // namespace culvert
