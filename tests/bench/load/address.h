#pragma once

#include <netinet/in.h>
#include <sys/un.h>

#include <string>

namespace load {

// IPV4:PORT or unix:PATH. The sockets that it opens do not block, and belong to the caller.
class Address {
 public:
  explicit Address(const std::string& text);

  int listen() const;
  // A `receive_buffer` of 0 leaves its size to the kernel.
  int connect(int receive_buffer) const;

 private:
  int open_socket() const;

  union {
    sockaddr any_;
    sockaddr_in ip_;
    sockaddr_un local_{};
  };
  socklen_t size_ = sizeof local_;
};

}  // namespace load
