#include "stream.h"

#include <openssl/err.h>
#include <sys/socket.h>
#include <unistd.h>

namespace load {

SSL* Stream::open(int fd, SSL_CTX* context) {
  fd_ = fd;
  ssl_ = context ? SSL_new(context) : nullptr;
  if (ssl_) SSL_set_fd(ssl_, fd_);
  awaited_ = is_level_triggered() ? EPOLLIN : EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET;
  loop_.watch(EPOLL_CTL_ADD, fd_, awaited_, *this);
  return ssl_;
}

void Stream::close() {
  if (ssl_) {
    SSL_shutdown(ssl_);
    SSL_free(ssl_);
    ERR_clear_error();
  }
  ::close(fd_);
}

ssize_t Stream::read(size_t most) {
  return outcome(ssl_ ? SSL_read(ssl_, buffer(), static_cast<int>(most)) : recv(fd_, buffer(), most, 0));
}

ssize_t Stream::write(std::string_view data) const {
  return outcome(ssl_ ? SSL_write(ssl_, data.data(), static_cast<int>(data.size()))
                      : send(fd_, data.data(), data.size(), 0));
}

bool Stream::may_have_more(size_t count, size_t most) const {
  if (ssl_ || reads_ == Reads::until_blocked) return count > 0;
  return reads_ == Reads::until_short && count == most;
}

void Stream::await(uint32_t events) {
  if (events == awaited_) return;
  awaited_ = events;
  loop_.watch(EPOLL_CTL_MOD, fd_, events, *this);
}

ssize_t Stream::outcome(ssize_t result) const {
  if (result > 0) return result;
  if (!ssl_) return result < 0 && errno == EAGAIN ? 0 : -1;
  const int error = SSL_get_error(ssl_, static_cast<int>(result));
  return error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE ? 0 : -1;
}

}  // namespace load
