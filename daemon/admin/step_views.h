#pragma once

#include <nlohmann/json_fwd.hpp>

#include "daemon/admin/layout.h"

namespace culvert::admin {

// The steps of the `listeners` in a status document, with rates taken from an earlier one. It leaves out pipelines that
// only decode and forward, and where there are many steps, those of pipelines that have had no message.
Table step_table(const nlohmann::json& before, const nlohmann::json& now, double seconds);

}  // namespace culvert::admin
