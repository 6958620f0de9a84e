#pragma once

#include <openssl/ssl.h>

#include "address.h"
#include "event_loop.h"
#include "options.h"

namespace load {

// Listens for the proxy, and sends back whatever it gets. Each connection owns itself until it ends.
class EchoServer final : public Watcher {
 public:
  EchoServer(EventLoop& loop, const Options& options, SSL_CTX* context, const Address& address);

 private:
  void on_events(uint32_t events) override;

  EventLoop& loop_;
  const Options& options_;
  SSL_CTX* const context_;
  const int fd_;
};

}  // namespace load
