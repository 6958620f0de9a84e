#include "daemon/admin/locate.h"

#include <fmt/format.h>

#include <algorithm>

#include "config/config.h"
#include "daemon/admin/socket_path.h"

namespace culvert::admin {
namespace {

namespace fs = std::filesystem;

// Nothing if nobody listens there. Any other failure may hide a daemon, so it is thrown.
std::optional<DaemonConnection> try_socket(const fs::path& socket) {
  std::error_code error;
  if (auto channel = LineChannel::open(socket, error)) return DaemonConnection{socket, std::move(*channel)};
  if (error == std::errc::no_such_file_or_directory || error == std::errc::connection_refused) return std::nullopt;
  throw std::runtime_error(fmt::format("cannot connect to {}: {}{}", socket.native(), error.message(),
                                       error == std::errc::permission_denied ? " (it is for its owner and root)" : ""));
}

// The daemon may have been given the file by this path, or by the one that its links lead to.
std::optional<DaemonConnection> try_folders(const fs::path& file, std::string (*name_for)(const fs::path&)) {
  std::error_code unreadable;
  for (const fs::path& path : {file, fs::weakly_canonical(file, unreadable)}) {
    if (path.empty()) continue;
    for (const fs::path& folder : socket_folders()) {
      if (auto found = try_socket(folder / name_for(path))) return found;
    }
  }
  return std::nullopt;
}

// The default socket comes first, since a large file takes long to read.
std::optional<DaemonConnection> try_config(const fs::path& file) {
  if (auto found = try_folders(file, socket_name)) return found;
  const auto named = config::admin_socket_of(file);
  if (auto found = named ? try_socket(*named) : std::nullopt) return found;
  return try_folders(file, link_name);
}

std::optional<DaemonConnection> try_only_daemon() {
  std::vector<std::string> live;
  for (const fs::path& socket : own_sockets()) {
    std::error_code ignored;
    if (LineChannel::open(socket, ignored)) live.push_back(fs::weakly_canonical(socket, ignored));
  }
  std::ranges::sort(live);
  live.erase(std::unique(live.begin(), live.end()), live.end());
  if (live.size() > 1) {
    throw std::runtime_error(
        fmt::format("no daemon is running with {}, but {} others are; give --config FILE or one of\n  --socket {}",
                    kPackagedConfig, live.size(), fmt::join(live, "\n  --socket ")));
  }
  return live.empty() ? std::nullopt : try_socket(live.front());
}

}  // namespace

DaemonConnection locate(const Target& target) {
  if (!target.socket.empty()) {
    if (auto found = try_socket(target.socket)) return std::move(*found);
    throw std::runtime_error(fmt::format("no daemon is running: nothing listens on {}", target.socket));
  }
  const fs::path file = target.config.empty() ? default_config() : fs::path(target.config);
  if (auto found = try_config(file)) return std::move(*found);
  const bool named = !target.config.empty() || file != kPackagedConfig;
  if (auto found = named ? std::nullopt : try_only_daemon()) return std::move(*found);
  throw std::runtime_error(fmt::format("no daemon is running with {}{}", file.native(),
                                       named ? "" : "; for another, give --config FILE or --socket PATH"));
}

}  // namespace culvert::admin
