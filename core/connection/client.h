#pragma once

#include "core/connection/listener.h"
#include "core/stream/channel.h"

namespace culvert {

// The client's end of a connection.
struct Client {
  Channel channel;
  std::unique_ptr<Endpoint> dialled{};  // only if a PROXY header named it
  [[no_unique_address]] Admission admission{};
  Endpoint address{};
};

}  // namespace culvert
