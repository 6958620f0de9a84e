#pragma once

#include <nlohmann/json.hpp>

namespace culvert::handover {

// Turns the document of a message from release 0.1.0 into today's. No other code knows that version. A document that
// is not as version 1 defines it may throw nlohmann::json::exception.
void convert_version_1(nlohmann::json& document);

}  // namespace culvert::handover
