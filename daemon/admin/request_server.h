#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "core/base/bytes.h"
#include "core/net/descriptor.h"

namespace boost::asio {
class io_context;
}

namespace culvert::admin {

// Whoever sent a request. It may have gone, and then these do nothing.
class Caller {
 public:
  virtual ~Caller() = default;

  virtual std::optional<uid_t> user() const = 0;  // known on a Unix socket
  virtual void reply(std::string bytes) = 0;      // and close
  // Sends what `next` returns, some times a second, until the caller leaves. `next` waits for a caller that is slow.
  virtual void stream(std::function<std::string()> next) = 0;
};

// Serves one request on each connection, on the thread that runs `io`. Callers get a limited time, and when they are
// too many or hold too much, the oldest makes room, so that those who are stuck keep nobody out.
class RequestServer {
 public:
  static constexpr size_t kLongestRequest = 16 * kKiB;

  // Gets all that has come so far, and returns false for more, but not once that is past kLongestRequest.
  using Handler = std::function<bool(const std::shared_ptr<Caller>&, Bytes request)>;

  RequestServer(boost::asio::io_context& io, Descriptor listening, Handler handler);  // does not accept yet
  ~RequestServer();

  int socket() const;                  // -1 after close()
  void set_accepting(bool accepting);  // callers wait in the backlog meanwhile
  void close();                        // closes the listening socket and ends streams; replies still get written
  bool busy() const;                   // a caller is still owed its reply

 private:
  class Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace culvert::admin
