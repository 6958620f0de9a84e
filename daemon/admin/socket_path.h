#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/spec/spec.h"

// Where admin sockets are.
namespace culvert::admin {

inline constexpr const char* kPackagedConfig = "/etc/culvert/culvert.yaml";

std::filesystem::path default_config();  // $CULVERT_CONFIG, else kPackagedConfig

// For the daemon: `admin.socket`, else a path in a private folder, which this makes. `config` is empty for
// `run --listen`. If no folder can be made, this logs a warning and returns nothing.
std::optional<std::filesystem::path> daemon_socket(const Spec& spec, const std::filesystem::path& config);

// For the commands: the name of a config file's socket, and the folders that may hold it, the likeliest first.
std::string socket_name(const std::filesystem::path& config);
std::vector<std::filesystem::path> socket_folders();

// With `admin.socket`, a link of this name stands in for the socket, so that an edit of the file cannot hide the
// daemon. The daemon makes it once it serves on that socket.
std::string link_name(const std::filesystem::path& config);
void link_socket(const std::filesystem::path& config, const std::filesystem::path& socket);

// The sockets and links in the service's folder and this user's, whether or not anything listens on them.
std::vector<std::filesystem::path> own_sockets();

}  // namespace culvert::admin
