#pragma once

#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/tls/loaded_spec.h"

namespace culvert::config {

// what() has one line for each fault: FILE:LINE:COLUMN: cause.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& lines, std::vector<std::filesystem::path> named = {},
                 std::vector<FolderListing> listed = {})
      : std::runtime_error(lines), files(std::move(named)), listings(std::move(listed)) {}

  std::vector<std::filesystem::path> files;  // the included files, certificates, keys and scripts that the text names
  std::vector<FolderListing> listings;
};

// All of these throw Error.
LoadedSpec load_file(const std::filesystem::path& file);
LoadedSpec load_text(std::string_view yaml, const std::filesystem::path& file);  // as if it had been read from `file`
LoadedSpec plain_proxy(const std::string& listen, const std::vector<std::string>& to);

// `admin.socket` alone, whatever is wrong with the other keys. Nothing if the file is not YAML, or is gone.
std::optional<std::filesystem::path> admin_socket_of(const std::filesystem::path& file);

// A self-contained document with one listener, whose `pipeline` is `route`, and the upstreams that it names, less their
// `health`. load_excerpt() reads it, in this or any later release, whatever the environment and the
// working directory. It accepts routes that a file may not have because they are unsafe, since their clients are
// connected already.
std::string excerpt(const std::string& listener, const ConnectionSpec& connection, const RouteSpec& route,
                    const std::vector<std::shared_ptr<const UpstreamSpec>>& upstreams);
LoadedSpec load_excerpt(std::string_view text);

// For editors. It is made from the loader's own tables, and kept in config/culvert.schema.json.
std::string json_schema();

}  // namespace culvert::config
