#include "address.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>

#include "fail.h"

namespace load {

Address::Address(const std::string& text) {
  const size_t colon = text.find(':');
  if (text.starts_with("unix:")) {
    local_.sun_family = AF_UNIX;
    text.copy(local_.sun_path, sizeof local_.sun_path - 1, colon + 1);
  } else {
    ip_ = {AF_INET, htons(std::stoi(text.substr(colon + 1))), {inet_addr(text.substr(0, colon).c_str())}, {}};
    size_ = sizeof ip_;
  }
}

int Address::listen() const {
  const int fd = open_socket(), on = 1;
  setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (bind(fd, &any_, size_) || ::listen(fd, 4096)) fail("cannot listen");
  return fd;
}

int Address::connect(int receive_buffer) const {
  const int fd = open_socket();
  if (receive_buffer) setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &receive_buffer, sizeof receive_buffer);
  if (::connect(fd, &any_, size_) && errno != EINPROGRESS) fail("cannot connect");
  return fd;
}

int Address::open_socket() const {
  const int fd = socket(any_.sa_family, SOCK_STREAM | SOCK_NONBLOCK, 0), on = 1;
  if (fd < 0) fail("cannot open a socket");
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return fd;
}

}  // namespace load
