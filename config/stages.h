#pragma once

#include <memory>

#include "config/section.h"
#include "core/pipeline/stage.h"

namespace culvert::config {

using StagePointer = std::shared_ptr<const Stage>;

// Every stage that a pipeline may name.
std::vector<Variant<StagePointer>> stages();

}  // namespace culvert::config
