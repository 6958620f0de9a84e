#pragma once

#include <nlohmann/json.hpp>

#include "daemon/handover/messages.h"

namespace culvert::handover {

// Turns the document of a message from release 0.1.0 into today's. No other code knows that version. A document that
// is not as version 1 defines it may throw nlohmann::json::exception.
void convert_version_1(nlohmann::json& document);

// Spells out what the excerpts meant to 0.1.0, where the defaults have changed since. It is a step of its own, since
// long excerpts are not in the document. Throws Error.
void convert_version_1(Routes& routes);

}  // namespace culvert::handover
