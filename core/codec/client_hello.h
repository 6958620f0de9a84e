#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/base/bytes.h"

namespace culvert {

struct ClientHello {
  enum class Status : uint8_t { incomplete, complete, not_tls, invalid };

  Status status = Status::incomplete;
  std::string server_name{};  // lower case
  std::vector<std::string> alpn{};
  std::string_view error{};  // static text
};

// Reads the ClientHello at the start of a stream, over however many records.
ClientHello parse_client_hello(Bytes input);

}  // namespace culvert
