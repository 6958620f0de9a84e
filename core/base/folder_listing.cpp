#include "core/base/folder_listing.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>

namespace culvert {
namespace {

constexpr std::array kLeftovers{".*",    "#*#",      "*~",      "*.swp",    "*.bak",    "*.orig",
                                "*.tmp", "*.dpkg-*", "*.ucf-*", "*.rpmnew", "*.rpmsave"};

}  // namespace

bool FolderListing::matches(const std::string& name) const {
  const auto fits = [&name](const char* wanted) { return fnmatch(wanted, name.c_str(), 0) == 0; };
  return fits(pattern.c_str()) && std::ranges::none_of(kLeftovers, fits);
}

std::error_code FolderListing::read() {
  names.clear();
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (std::string name = entry->path().filename(); matches(name)) names.push_back(std::move(name));
  }
  std::ranges::sort(names);
  const bool is_absent = error == std::errc::no_such_file_or_directory || error == std::errc::not_a_directory;
  return is_absent ? std::error_code() : error;
}

}  // namespace culvert
