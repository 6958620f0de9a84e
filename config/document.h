#pragma once

#include "config/context.h"
#include "core/tls/loaded_spec.h"

namespace culvert::config {

// Reads the top level and all under it. Throws Error if there are faults by the end.
LoadedSpec read_document(const Tree& tree, Context& context);

std::string document_schema();

}  // namespace culvert::config
