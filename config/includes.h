#pragma once

#include <filesystem>

#include "config/tree.h"

namespace culvert::config {

struct Context;

// Adds the listeners and upstreams of the files under `include` to those of `main`, which was read from `file`. Throws
// Reported if one cannot be read, since the names that it defines would all be reported as unknown.
void read_includes(Tree& main, const std::filesystem::path& file, Context& context);

}  // namespace culvert::config
