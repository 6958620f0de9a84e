#pragma once

#include <cstdint>
#include <string_view>

#include "core/base/ip.h"

namespace culvert {

class Field;
struct PipelineState;

// The client of a stream. The views last while a stage handles one message.
struct ClientInfo {
  uint64_t connection = 0;
  Endpoint address{};
  std::string_view listener{};
  std::string_view server_name{};  // of a TLS session that culvert ended
};

// What a run may ask of the connection that its stream belongs to.
class StreamOwner {
 public:
  virtual ClientInfo client() const { return {}; }
  // The name in the client's certificate, if it has shown one.
  virtual std::string_view client_name() const { return {}; }
  // The field that picks a server for the messages of this outlet, if one does.
  virtual const Field* key(uint32_t /*outlet*/) const { return nullptr; }
  // For a stream of replies: the state of the requests, once there have been any.
  virtual PipelineState* request_state() const { return nullptr; }

 protected:
  ~StreamOwner() = default;
};

}  // namespace culvert
