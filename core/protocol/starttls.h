#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "core/base/bytes.h"

namespace culvert {

// How a protocol that begins in plain text asks for TLS. None of it does I/O.
struct StartTls {
  // What a client's first bytes are.
  struct Opening {
    enum class Kind : uint8_t {
      incomplete,
      request,        // for TLS
      other_request,  // for something that culvert declines, after which the client begins again
      direct,         // TLS itself, with no request
      broadcast,      // a message about another connection, which does not say whose server it is for
      plain,          // anything else
    };

    Kind kind = Kind::incomplete;
    size_t size = 0;  // of a request or a broadcast
  };

  std::string_view name;
  std::string_view alpn;         // that a listener accepts, unless it has a list of its own
  Opening (*read)(Bytes start);  // takes any bytes at all
  Bytes request;
  char yes;
  char no;
  Bytes tls_required;  // the error for a client that does not ask
};

std::span<const StartTls> starttls_protocols();
const StartTls* find_starttls(std::string_view name);  // null if there is none

}  // namespace culvert
