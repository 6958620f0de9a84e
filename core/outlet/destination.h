#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/pipeline/batch.h"
#include "core/stream/channel.h"

namespace culvert {

class Connection;

// Where a connection's requests go and its replies come from: one kind for each forward mode. Owned by the connection,
// and run as part of it.
class Destination {
 public:
  virtual ~Destination() = default;

  // Moves its own sockets on, and brings replies to the connection.
  virtual void advance() {}
  virtual void review() {}  // servers have changed

  virtual Pause blocked() const = 0;
  virtual void take(const Batch& requests) = 0;
  virtual Channel* splice_target() { return nullptr; }
  virtual const MessageKey* key() const { return nullptr; }

  virtual void finish(bool close_notify) = 0;  // no more requests will come; may be called again
  virtual void flush() {}                      // passes that end on, if the connection does not end first
  virtual bool has_replied() const = 0;        // no more replies will come
  virtual bool has_delivered() const { return true; }
  virtual size_t undelivered() const { return 0; }  // with what servers have not acknowledged
  virtual void close(bool /*reset*/) {}

  virtual size_t held() const { return 0; }
  virtual std::string name() const { return {}; }

  virtual std::optional<size_t> better_worker() const { return std::nullopt; }
  virtual Mobility mobility() const { return Mobility::now; }
  virtual void save(ConnectionRecord& /*record*/) {}
  virtual void restore(ConnectionRecord& /*record*/) {}
};

}  // namespace culvert
