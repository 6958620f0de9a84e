#pragma once

#include "daemon/admin/control.h"
#include "daemon/admin/request_server.h"

namespace culvert::admin {

// The admin socket: a line of JSON in, a line of JSON out, which a tap follows with lines of text. A reply with `error`
// is a refusal, and one with `retry` asks for the request again. Destroy it before the runtime and `io`.
class AdminServer : public RequestServer {
 public:
  AdminServer(boost::asio::io_context& io, Descriptor listening, Control& control);
};

}  // namespace culvert::admin
