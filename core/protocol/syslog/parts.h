#pragma once

#include <optional>

#include "core/base/bytes.h"

namespace culvert {

inline constexpr unsigned kLargestSyslogPriority = 191;

struct SyslogPriority {
  unsigned value = 0;  // eight times the facility, plus the severity
  size_t size = 0;     // with its brackets; 0 if the message has none
};

inline SyslogPriority syslog_priority(Bytes message) {
  if (!message.starts_with('<')) return {};
  unsigned value = 0;
  for (size_t at = 1; at < message.size() && at <= 4; ++at) {
    if (message[at] == '>' && at > 1 && value <= kLargestSyslogPriority) return {value, at + 1};
    if (message[at] < '0' || message[at] > '9') break;
    value = value * 10 + static_cast<unsigned>(message[at] - '0');
  }
  return {};
}

// Each lies in the message. A host or an app that is absent is empty, and lies where it would go, or is null if there
// is no such place. A nil one is "-".
struct SyslogParts {
  bool is_rfc5424 = false;
  bool text_lacks_space = false;  // before it
  Bytes host{};
  Bytes app{};
  Bytes text{};
};

// Nothing if the message has no priority, or begins as RFC 5424 does and then departs from it.
std::optional<SyslogParts> syslog_parts(Bytes message);

}  // namespace culvert
