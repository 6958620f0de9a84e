#pragma once

#include "core/framing/format.h"

namespace culvert {

FramingPointer modbus_rtu_requests(size_t max_length);
FramingPointer modbus_rtu_replies(size_t max_length);

}  // namespace culvert
