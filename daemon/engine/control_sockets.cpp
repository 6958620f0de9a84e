#include "daemon/engine/control_sockets.h"

#include "core/net/listening_socket.h"
#include "daemon/admin/socket_path.h"

namespace culvert {

ControlSockets::ControlSockets(boost::asio::io_context& io, admin::Control& control, const Spec& spec,
                               const std::filesystem::path& config, Descriptor admin, Descriptor metrics)
    : file_(admin::daemon_socket(spec, config)), linked_config_(spec.admin.socket ? config : "") {
  if (const auto& address = spec.admin.metrics) {
    metrics_.emplace(io, metrics ? std::move(metrics) : listen_on(*address), control);
  }
  try {
    if (file_) open_admin(io, control, std::move(admin));
  } catch (const std::system_error& error) {
    if (spec.admin.socket) throw std::runtime_error(fmt::format("admin.socket: {}", error.what()));
    log::warn("commands cannot reach this daemon until admin.socket is set: {}", error.what());
  }
}

void ControlSockets::open_admin(boost::asio::io_context& io, admin::Control& control, Descriptor inherited) {
  const Address address{.kind = Address::Kind::path, .name = *file_};
  same_admin_ = inherited && listens_on(inherited.get(), address);
  // A file that was deleted leaves a socket that nobody can reach.
  owns_file_ = !same_admin_ || !std::filesystem::exists(*file_);
  admin_.emplace(io, owns_file_ ? listen_on(address, true) : std::move(inherited), control);
}

void ControlSockets::set_accepting(bool accepting) {
  if (accepting && !linked_config_.empty()) admin::link_socket(linked_config_, *file_);
  if (admin_) admin_->set_accepting(accepting);
  if (metrics_) metrics_->set_accepting(accepting);
}

void ControlSockets::restore_file(boost::asio::io_context& io, admin::Control& control) try {
  if (admin_socket() < 0 || admin_->busy() || std::filesystem::exists(*file_)) return;
  open_admin(io, control, {});
  set_accepting(true);
} catch (const std::system_error& error) {
  log::warn("commands cannot reach this daemon: {}", error.what());
}

void ControlSockets::close() {
  if (admin_socket() >= 0) {
    if (owns_file_) unlink(file_->c_str());
    admin_->close();
  }
  if (metrics_socket() >= 0) metrics_->close();
}

bool ControlSockets::busy() const { return (admin_ && admin_->busy()) || (metrics_ && metrics_->busy()); }

}  // namespace culvert
