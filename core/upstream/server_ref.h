#pragma once

#include <memory>

#include "core/upstream/server.h"
#include "core/upstream/waiting_line.h"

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
    if (!server_) return;
    --server_->connections;
    if (server_->line) server_->line->note_free_place(*server_);
  }

  // A connection that moves to another worker or engine keeps its place within `max_connections` on the way.
  void note_departure() const { ++server_->reserved; }
  static ServerRef arrived(std::shared_ptr<Server> server) {
    ServerRef counted(std::move(server));
    for (uint32_t left = counted->reserved; left > 0 && !counted->reserved.compare_exchange_weak(left, left - 1);) {
    }
    return counted;
  }

  explicit operator bool() const { return server_ != nullptr; }
  Server& operator*() const { return *server_; }
  Server* operator->() const { return server_.get(); }

 private:
  std::shared_ptr<Server> server_;
};

}  // namespace culvert
