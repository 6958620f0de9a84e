#pragma once

#include "core/connection/listener.h"
#include "core/framing/proxy_header.h"
#include "core/stream/channel.h"

namespace culvert {

// The client's end of a connection.
struct Client {
  Channel channel;
  std::unique_ptr<Endpoint> dialled{};  // only if a PROXY header named it
  [[no_unique_address]] Admission admission{};
  Endpoint address{};
  bool asked_for_tls = false;  // by `starttls`, and it has been told to go ahead

  // The port that it has reached, or 0 over a Unix socket.
  uint16_t reached_port() const { return (dialled ? *dialled : channel.local_endpoint()).port; }

  // What a PROXY header would say of it.
  std::optional<ProxiedAddresses> proxied() const {
    if (!address.known()) return std::nullopt;
    return ProxiedAddresses{address, dialled ? *dialled : channel.local_endpoint()};
  }
};

// What fields may know of a client.
class ClientFields : public StreamOwner {
 public:
  explicit ClientFields(const Client& client, uint64_t connection = 0) : client_(client), connection_(connection) {}

  ClientInfo client() const final {
    const TlsState* tls = client_.channel.tls();
    return {connection_, client_.address, client_.admission.listener().name(), tls ? tls->server_name() : Bytes()};
  }

  std::string_view client_name() const final {
    const TlsState* tls = client_.channel.tls();
    return tls ? tls->peer_name() : Bytes();
  }

 private:
  const Client& client_;
  uint64_t connection_;
};

}  // namespace culvert
