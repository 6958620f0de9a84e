#pragma once

#include <memory>

#include "core/protocol/session.h"

namespace culvert::redis {

std::unique_ptr<Session> make_session(Bytes saved);
bool binds_later_requests(Bytes message);

}  // namespace culvert::redis
