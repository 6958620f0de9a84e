#pragma once

#include <fmt/format.h>

#include "core/spec/spec.h"
#include "core/stats/connection_info.h"

// What a log line says after its time and level. It is one line whatever the text holds; in JSON, members of an object.
namespace culvert {

void append_message(fmt::memory_buffer& line, LogSpec::Format format, std::string_view message);
void append_access(fmt::memory_buffer& line, LogSpec::Format format, const ConnectionInfo& connection);

}  // namespace culvert
