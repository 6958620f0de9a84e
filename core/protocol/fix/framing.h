#pragma once

#include <memory>

#include "core/framing/framing.h"

namespace culvert::fix {

std::unique_ptr<const Framing> make_framing(size_t max_length);

}  // namespace culvert::fix
