#pragma once

#include "core/protocol/protocol.h"

namespace culvert {

Protocol json_protocol();

}  // namespace culvert
