#pragma once

#include "core/connection/listener.h"
#include "core/framing/proxy_header.h"
#include "core/stream/channel.h"

namespace culvert {

// What few clients have said of themselves, and so the others have no room for.
struct Introduction {
  std::optional<Endpoint> dialled{};  // by a PROXY header
  std::string server_name{};          // by TLS that passes through
};

// The client's end of a connection.
struct Client {
  Channel channel;
  std::unique_ptr<Introduction> introduction{};
  [[no_unique_address]] Admission admission{};
  Endpoint address{};
  bool asked_for_tls = false;  // by `starttls`, and it has been told to go ahead

  Introduction& introduce() { return *(introduction ? introduction : introduction = std::make_unique<Introduction>()); }
  Endpoint dialled() const {
    return introduction && introduction->dialled ? *introduction->dialled : channel.local_endpoint();
  }
  // That its TLS asked for, whether culvert decrypts that or not.
  std::string server_name() const {
    return std::string(channel.tls()  ? channel.tls()->server_name()
                       : introduction ? introduction->server_name
                                      : Bytes());
  }

  // The port that it has reached, or 0 over a Unix socket.
  uint16_t reached_port() const { return dialled().port; }

  // What a PROXY header would say of it.
  std::optional<ProxiedAddresses> proxied() const {
    if (!address.known()) return std::nullopt;
    return ProxiedAddresses{address, dialled()};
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
