#pragma once

#include <memory>

#include "core/framing/framing.h"

namespace culvert::redis {

std::unique_ptr<const Framing> make_request_framing(size_t max_length);
std::unique_ptr<const Framing> make_reply_framing(size_t max_length);

}  // namespace culvert::redis
