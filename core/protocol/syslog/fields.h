#pragma once

#include <array>
#include <memory>

#include "core/protocol/field.h"

namespace culvert {

inline constexpr auto kSyslogFieldNames =
    std::to_array<std::string_view>({"facility", "severity", "host", "app", "text"});

std::unique_ptr<const Field> syslog_field(std::string_view name);

}  // namespace culvert
