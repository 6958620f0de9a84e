#pragma once

#include "core/protocol/protocol.h"

namespace culvert {

Protocol syslog_protocol();
Protocol syslog_lf_protocol();

}  // namespace culvert
