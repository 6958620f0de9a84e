#pragma once

#include "core/protocol/protocol.h"

namespace culvert {

Protocol modbus_protocol();

}  // namespace culvert
