#pragma once

#include <string>

#include "core/base/bytes.h"

namespace culvert {

// One line that is safe for a log, JSON or a terminal: valid, printable UTF-8 stays, and all else becomes an escape.
std::string printable(Bytes bytes);

// The system's words for an errno value.
std::string error_text(int error);

}  // namespace culvert
