#pragma once

#include <map>
#include <optional>
#include <tuple>

#include "core/base/cidr.h"

namespace culvert {

// A table by ranges of addresses, which may overlap.
template <class T>
class AddressMap {
 public:
  // Calls `change` on the entry of each part of the range, as other ranges have cut it.
  template <class Change>
  void update(const Cidr& range, const Change& change) {
    const auto first = cut_at({range.first.is_v4(), range.first, Side::before});
    const auto last = cut_at({range.first.is_v4(), range.last, Side::after});
    for (auto part = first; part != last; ++part) change(part->second ? *part->second : part->second.emplace());
  }

  const T* find(const IpAddress& ip) const {
    const std::optional<T>& entry = std::prev(parts_.upper_bound({ip.is_v4(), ip, Side::before}))->second;
    return entry ? &*entry : nullptr;
  }

 private:
  enum class Side : uint8_t { before, after };
  using Boundary = std::tuple<bool, IpAddress, Side>;  // the families are kept apart

  auto cut_at(const Boundary& boundary) {
    return parts_.try_emplace(boundary, std::prev(parts_.upper_bound(boundary))->second).first;
  }

  std::map<Boundary, std::optional<T>> parts_{{Boundary(), std::nullopt}};  // each lasts until the next
};

}  // namespace culvert
