#pragma once

#include <string>
#include <string_view>

namespace culvert {

// The form in which host names are compared: lower case, with no final dot.
inline std::string canonical_host_name(std::string_view name) {
  if (name.ends_with('.')) name.remove_suffix(1);
  std::string canonical(name);
  for (char& letter : canonical) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return canonical;
}

}  // namespace culvert
