#pragma once

#include "core/protocol/protocol.h"

namespace culvert {

Protocol dns_protocol();

}  // namespace culvert
