#pragma once

#include "config/context.h"
#include "core/tls/loaded_spec.h"

namespace culvert::config {

// Reads the top level and all under it. Throws Error if `faults` has any by the end.
LoadedSpec read_document(const Tree& tree, const std::filesystem::path& folder, Origin origin, Faults& faults,
                         ScriptFiles scripts = {});

std::string document_schema();

}  // namespace culvert::config
