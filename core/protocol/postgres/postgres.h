#pragma once

#include "core/protocol/starttls.h"

namespace culvert {

StartTls postgres_starttls();

}  // namespace culvert
