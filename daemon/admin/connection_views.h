#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "daemon/admin/layout.h"

// The daemon's lists of connections, as people read them.
namespace culvert::admin {

// Gives each connection of `now` the rates at which it moved bytes and messages since `before`, `seconds` earlier.
void add_rates(nlohmann::json& now, const nlohmann::json& before, double seconds);
// Puts the greatest first. `order` is `rate`, `bytes` or `buffered`.
void sort_connections(nlohmann::json& connections, const std::string& order);
std::string connections_text(const nlohmann::json& connections, bool closed);

// A row for each client address and listener, the busiest first. The lists are of open and closed connections together,
// so that a client is seen even if all of its connections are short.
Table client_table(nlohmann::json now, const nlohmann::json& before, double seconds);

}  // namespace culvert::admin
