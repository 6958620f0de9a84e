#pragma once

#include <nlohmann/json.hpp>
#include <span>
#include <string>

#include "core/stats/connection_info.h"
#include "core/stats/report.h"
#include "daemon/admin/control.h"

// The JSON that `status --json` and `connections --json` print. Scripts rely on it: add members, never change them.
namespace culvert::admin {

using Json = nlohmann::json;

std::string json_line(const Json& value);  // bytes that are not UTF-8 are replaced
Json status_document(const Report& report, const ServiceInfo& service, bool ready);
std::string connections_line(std::span<const ConnectionInfo> connections);

}  // namespace culvert::admin
