#pragma once

#include "core/protocol/protocol.h"

namespace culvert {

Protocol modbus_protocol();
Protocol modbus_rtu_protocol();

}  // namespace culvert
