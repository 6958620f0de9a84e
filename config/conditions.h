#pragma once

#include "config/field_names.h"
#include "core/pipeline/condition.h"

namespace culvert::config {

// What `when` takes.
Type<ConditionSpec> condition();

}  // namespace culvert::config
