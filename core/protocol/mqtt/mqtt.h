#pragma once

#include "core/protocol/protocol.h"

namespace culvert {

Protocol mqtt_protocol();

}  // namespace culvert
