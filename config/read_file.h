#pragma once

#include <filesystem>
#include <string>

namespace culvert::config {

// Stops a little past kLargestFile, since the file may have no end. Throws Error.
std::string read_file(const std::filesystem::path& file);

}  // namespace culvert::config
