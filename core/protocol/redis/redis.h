#pragma once

#include "core/protocol/protocol.h"

namespace culvert {

Protocol redis_protocol();

}  // namespace culvert
