#pragma once

#include "daemon/admin/control.h"
#include "daemon/admin/request_server.h"

namespace culvert::admin {

// Read-only HTTP: the status page, /status.json, /metrics, /healthz and /readyz. Destroy it before `io`.
class MetricsServer : public RequestServer {
 public:
  MetricsServer(boost::asio::io_context& io, Descriptor listening, Control& control);
};

}  // namespace culvert::admin
