#pragma once

#include <openssl/ssl.h>

#include <string_view>

#include "event_loop.h"
#include "options.h"

namespace load {

// One end of a connection, with or without TLS, which owns its socket from open() to close().
class Stream : public Watcher {
 protected:
  Stream(EventLoop& loop, Reads reads) : loop_(loop), reads_(reads) {}

  // `context` is null for plain bytes. Returns the TLS state, if any, for the caller to give it a role.
  SSL* open(int fd, SSL_CTX* context);
  void close();

  // These give 0 when they would block, and -1 at the end. What is read is in the loop's buffer.
  ssize_t read(size_t most);
  ssize_t write(std::string_view data) const;

  // Whether to read again, after a read of up to `most` bytes gave `count`.
  bool may_have_more(size_t count, size_t most) const;
  // Whether it makes one call for each event, and so must say with await() which events it needs next.
  bool is_level_triggered() const { return reads_ == Reads::once; }
  void await(uint32_t events);

  char* buffer() const { return loop_.buffer(); }
  int fd() const { return fd_; }
  SSL* ssl() const { return ssl_; }

 private:
  ssize_t outcome(ssize_t result) const;

  EventLoop& loop_;
  const Reads reads_;
  int fd_ = -1;
  SSL* ssl_ = nullptr;
  uint32_t awaited_ = 0;
};

}  // namespace load
