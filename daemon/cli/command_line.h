#pragma once

#include <string>
#include <vector>

namespace culvert {

// Runs the command that `arguments` name, the program's own name first. Returns 0 if it was done, 1 if it failed and 2
// for wrong usage.
int run_command_line(std::vector<std::string> arguments);

}  // namespace culvert
