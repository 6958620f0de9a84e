#include "daemon/admin/socket_path.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "core/base/hash.h"
#include "core/base/log.h"

namespace culvert::admin {
namespace {

namespace fs = std::filesystem;

// systemd makes this one. The others are made on demand; /dev/shm stays writable in a container with a read-only root.
constexpr const char* kServiceFolder = "/run/culvert";
constexpr std::array kSharedFolders{"/tmp", "/dev/shm"};

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code unreadable;
  return {fs::directory_iterator(folder, unreadable), {}};
}

// Nobody but its owner can put a socket there.
std::optional<uid_t> sole_writer(const fs::path& folder) {
  struct stat info {};
  if (lstat(folder.c_str(), &info) != 0 || !S_ISDIR(info.st_mode) || (info.st_mode & 022) != 0) return std::nullopt;
  return info.st_uid;
}

std::string folder_name(uid_t user) { return fmt::format("culvert-{}", user); }

std::vector<fs::path> usual_folders() {
  std::vector<fs::path> folders{kServiceFolder};
  for (const fs::path shared : kSharedFolders) folders.push_back(shared / folder_name(geteuid()));
  return folders;
}

// Anyone could have made a folder of our name in /tmp.
std::vector<fs::path> trusted_folders() {
  std::vector<fs::path> folders = usual_folders();
  std::erase_if(folders,
                [](const fs::path& folder) { return folder != kServiceFolder && sole_writer(folder) != geteuid(); });
  return folders;
}

std::optional<fs::path> make_private_folder() {
  for (const fs::path& folder : usual_folders()) {
    if (folder != kServiceFolder) mkdir(folder.c_str(), 0700);
    if (sole_writer(folder) == geteuid() && access(folder.c_str(), W_OK) == 0) return folder;
  }
  return std::nullopt;
}

// Links are not resolved, since those of a ConfigMap or a release folder change while the daemon runs.
uint64_t identity_of(const fs::path& config) { return stable_hash(fs::absolute(config).lexically_normal().native()); }

}  // namespace

fs::path default_config() {
  const char* named = std::getenv("CULVERT_CONFIG");
  return named != nullptr && *named != '\0' ? named : kPackagedConfig;
}

std::string socket_name(const fs::path& config) { return fmt::format("{:016x}.sock", identity_of(config)); }
std::string link_name(const fs::path& config) { return fmt::format("{:016x}.link", identity_of(config)); }

std::optional<fs::path> daemon_socket(const Spec& spec, const fs::path& config) {
  if (spec.admin.socket) return spec.admin.socket;
  const auto folder = make_private_folder();
  if (!folder) {
    log::warn("no admin socket: no private folder can be made in /tmp or /dev/shm; set admin.socket");
    return std::nullopt;
  }
  if (!config.empty()) return *folder / socket_name(config);
  return *folder / fmt::format("listen-{:016x}.sock", stable_hash(to_string(spec.listeners.at(0)->listen)));
}

// The link is a convenience, so no failure here is an error.
void link_socket(const fs::path& config, const fs::path& socket) {
  const auto folder = make_private_folder();
  if (!folder) return;
  std::error_code ignored;
  for (const fs::path& other : entries_of(*folder)) {
    const fs::path target = fs::read_symlink(other, ignored);
    if (!target.empty() && !fs::exists(target.parent_path(), ignored)) fs::remove(other, ignored);
  }
  const fs::path link = *folder / link_name(config);
  fs::remove(link, ignored);
  fs::create_symlink(socket, link, ignored);
}

std::vector<fs::path> socket_folders() {
  std::vector<fs::path> folders = trusted_folders();
  if (geteuid() != 0) return folders;
  for (const fs::path shared : kSharedFolders) {
    for (const fs::path& folder : entries_of(shared)) {
      if (!folder.filename().native().starts_with("culvert-")) continue;
      const auto owner = sole_writer(folder);
      if (owner && *owner != 0 && folder.filename() == folder_name(*owner)) folders.push_back(folder);
    }
  }
  return folders;
}

std::vector<fs::path> own_sockets() {
  std::vector<fs::path> sockets;
  for (const fs::path& folder : trusted_folders()) {
    for (fs::path& socket : entries_of(folder)) sockets.push_back(std::move(socket));
  }
  return sockets;
}

}  // namespace culvert::admin
