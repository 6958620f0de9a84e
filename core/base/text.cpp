#include "core/base/text.h"

#include <fmt/format.h>

#include <system_error>

namespace culvert {

std::string printable(Bytes bytes) {
  const std::string quoted = fmt::format("{:?}", bytes);
  return quoted.substr(1, quoted.size() - 2);
}

std::string error_text(int error) { return std::generic_category().message(error); }

}  // namespace culvert
