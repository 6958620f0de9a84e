#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace culvert {

// The names in one folder that match a shell pattern. Hidden files, and the copies that editors and package managers
// leave, never match.
struct FolderListing {
  std::filesystem::path folder{};
  std::string pattern{};
  std::vector<std::string> names{};  // sorted by their bytes

  // Reads `names` again. A folder that does not exist has none, and that is no error.
  std::error_code read();
  bool matches(const std::string& name) const;

  bool operator==(const FolderListing&) const = default;
};

}  // namespace culvert
