#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace culvert {

// Borrowed views. Whoever hands one over says how long it lasts.
using Bytes = std::string_view;
using MutableBytes = std::span<char>;

inline constexpr size_t kKiB = 1024;
inline constexpr size_t kMiB = 1024 * kKiB;

}  // namespace culvert
