#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace culvert {

// Requests go from the client toward a server, and replies come back.
enum class Direction : uint8_t { request, reply };
inline constexpr std::array kDirections{Direction::request, Direction::reply};
inline constexpr auto kDirectionNames = std::to_array<std::string_view>({"request", "reply"});

constexpr std::string_view name_of(Direction direction) { return kDirectionNames[static_cast<size_t>(direction)]; }

// One value for each direction.
template <class T>
struct ByDirection : std::array<T, 2> {
  T& operator[](Direction direction) { return this->data()[static_cast<size_t>(direction)]; }
  const T& operator[](Direction direction) const { return this->data()[static_cast<size_t>(direction)]; }
};

}  // namespace culvert
