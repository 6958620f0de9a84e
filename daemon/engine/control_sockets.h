#pragma once

#include <filesystem>
#include <optional>

#include "daemon/admin/admin_server.h"
#include "daemon/http/metrics_server.h"

namespace culvert {

struct Spec;

// The admin socket and the metrics endpoint of one engine. It is for the control thread.
class ControlSockets {
 public:
  // Binds what was not inherited, and throws with the cause. Does not accept yet.
  ControlSockets(boost::asio::io_context& io, admin::Control& control, const Spec& spec,
                 const std::filesystem::path& config, Descriptor admin, Descriptor metrics);
  ~ControlSockets() { close(); }

  int admin_socket() const { return admin_ ? admin_->socket() : -1; }
  int metrics_socket() const { return metrics_ ? metrics_->socket() : -1; }
  bool same_admin() const { return same_admin_; }  // its path is that of the inherited one

  // While this is off, callers wait in the backlog.
  void set_accepting(bool accepting);
  // The engine that owns the admin socket's file removes it in close().
  void set_owns_file(bool owns) { owns_file_ = owns; }
  // Listens anew if the admin socket's file has been deleted. For the engine that accepts.
  void restore_file(boost::asio::io_context& io, admin::Control& control);
  // Stops listening. Replies that are owed still get written.
  void close();
  // Whether a caller is still owed its reply.
  bool busy() const;

 private:
  void open_admin(boost::asio::io_context& io, admin::Control& control, Descriptor inherited);

  std::optional<std::filesystem::path> file_;
  std::filesystem::path linked_config_;  // empty unless it names the admin socket
  bool same_admin_ = false;
  bool owns_file_ = false;
  std::optional<admin::MetricsServer> metrics_;
  std::optional<admin::AdminServer> admin_;
};

}  // namespace culvert
