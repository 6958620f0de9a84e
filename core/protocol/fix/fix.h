#pragma once

#include "core/protocol/protocol.h"

namespace culvert {

Protocol fix_protocol();

}  // namespace culvert
