#pragma once

#include <stdexcept>

namespace culvert {

// A script has failed, or passed a limit. what() starts with its file and line, and is safe for a log.
class ScriptError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace culvert
