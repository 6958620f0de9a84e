#include "config/read_file.h"

#include <fmt/core.h>

#include <array>
#include <cstdio>

#include "config/config.h"
#include "config/tree.h"
#include "core/base/text.h"

namespace culvert::config {

std::string read_file(const std::filesystem::path& file) {
  const std::unique_ptr<FILE, int (*)(FILE*)> stream(std::fopen(file.c_str(), "re"), std::fclose);
  std::string text;
  std::array<char, 16 * kKiB> block{};
  while (stream && text.size() <= kLargestFile && std::feof(stream.get()) == 0 && std::ferror(stream.get()) == 0) {
    text.append(block.data(), std::fread(block.data(), 1, block.size(), stream.get()));
  }
  if (stream && std::ferror(stream.get()) == 0) return text;
  const std::string cause = error_text(errno);
  throw Error(fmt::format("{}: cannot read it: {}", printable(file.string()), cause));
}

}  // namespace culvert::config
