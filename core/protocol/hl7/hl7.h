#pragma once

#include "core/protocol/protocol.h"

namespace culvert {

Protocol mllp_protocol();

}  // namespace culvert
