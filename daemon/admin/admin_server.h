#pragma once

#include "daemon/admin/control.h"
#include "daemon/admin/request_server.h"

namespace culvert::admin {

// The admin socket: a line of JSON in, lines of JSON out. Destroy it before the runtime and `io`.
class AdminServer : public RequestServer {
 public:
  AdminServer(boost::asio::io_context& io, Descriptor listening, Control& control);
};

}  // namespace culvert::admin
