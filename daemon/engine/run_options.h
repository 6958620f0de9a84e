#pragma once

#include "config/config.h"

namespace culvert {

// What `culvert run` was told: a file, or the addresses of a plain proxy.
struct RunOptions {
  std::filesystem::path file{};
  bool watch = false;
  std::string listen{};
  std::vector<std::string> to{};

  LoadedSpec load() const { return file.empty() ? config::plain_proxy(listen, to) : config::load_file(file); }
};

}  // namespace culvert
