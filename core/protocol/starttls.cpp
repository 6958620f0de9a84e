#include "core/protocol/starttls.h"

#include <algorithm>

namespace culvert {

const StartTls* find_starttls(std::string_view name) {
  const std::span<const StartTls> all = starttls_protocols();
  const auto found = std::ranges::find(all, name, &StartTls::name);
  return found == all.end() ? nullptr : &*found;
}

}  // namespace culvert
