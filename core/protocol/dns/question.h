#pragma once

#include <optional>

#include "core/framing/wire_reader.h"

// RFC 1035, section 4.1:
//
//   | id (2) | flags (2) | questions (2) | three more counts (6) | name, as counted labels | type (2) | class (2) |

namespace culvert {

inline constexpr size_t kDnsHeaderSize = 12;
inline constexpr size_t kLongestDnsLabel = 63;
inline constexpr size_t kLongestDnsName = 255;

// The message's question, if it has exactly one.
inline std::optional<Bytes> dns_question(Bytes message) {
  WireReader reader(message);
  reader.take(4);
  if (reader.number(2) != 1) return std::nullopt;
  reader.take(6);
  size_t name_size = 1;
  for (Bytes label; !(label = reader.counted(1)).empty();) {
    name_size += 1 + label.size();
    if (label.size() > kLongestDnsLabel || name_size > kLongestDnsName) return std::nullopt;
  }
  reader.take(4);
  return reader.overran() ? std::nullopt : std::optional(message.substr(kDnsHeaderSize, name_size + 4));
}

}  // namespace culvert
