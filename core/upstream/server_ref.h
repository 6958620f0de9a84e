#pragma once

#include <memory>

#include "core/upstream/server.h"

namespace culvert {

// A reference to a server that counts as one of its connections.
class ServerRef {
 public:
  ServerRef() = default;
  explicit ServerRef(std::shared_ptr<Server> server) : server_(std::move(server)) { ++server_->connections; }
  ServerRef(ServerRef&&) noexcept = default;
  ServerRef& operator=(ServerRef other) noexcept {
    server_.swap(other.server_);
    return *this;
  }
  ~ServerRef() {
    if (server_) --server_->connections;
  }

  explicit operator bool() const { return server_ != nullptr; }
  Server& operator*() const { return *server_; }
  Server* operator->() const { return server_.get(); }

 private:
  std::shared_ptr<Server> server_;
};

}  // namespace culvert
