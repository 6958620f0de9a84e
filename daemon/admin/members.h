#pragma once

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>

// Reads the daemon's documents. One that has yet to be upgraded lacks the members that are newer than it.
namespace culvert::admin {

inline const nlohmann::json& member_of(const nlohmann::json& object, const char* name) {
  static const nlohmann::json kNull;
  const auto found = object.find(name);
  return found == object.end() ? kNull : *found;
}

inline double number_in(const nlohmann::json& object, const char* name) {
  const nlohmann::json& value = member_of(object, name);
  return value.is_null() ? 0 : value.get<double>();
}

inline std::string exact(const nlohmann::json& object, const char* name) {
  return std::to_string(object.value(name, uint64_t{0}));
}

inline std::string text_in(const nlohmann::json& object, const char* name, const std::string& otherwise = "") {
  const nlohmann::json& value = member_of(object, name);
  return value.is_null() ? otherwise : value.get<std::string>();
}

// A counter that fell was reset by a restart or an upgrade.
inline double rate_of(const nlohmann::json& before, const nlohmann::json& now, const char* name, double seconds) {
  return seconds > 0 ? std::max(0.0, number_in(now, name) - number_in(before, name)) / seconds : 0;
}

}  // namespace culvert::admin
