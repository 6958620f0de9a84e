#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/base/bytes.h"

namespace culvert {

struct ClientHello {
  enum class Status : uint8_t { incomplete, complete, not_tls, invalid };

  Status status = Status::incomplete;
  std::string server_name{};  // lower case, with no final dot
  std::vector<std::string> alpn{};
  std::string_view error{};  // static text
};

// The whole records that earlier calls have passed, so that a stream that arrives in pieces is walked once.
struct HelloProgress {
  uint32_t offset = 0;
  uint32_t message_bytes = 0;
};

// Reads the ClientHello at the start of a stream, over however many records: at most 64 KiB, in 128 KiB of records.
ClientHello parse_client_hello(Bytes input, HelloProgress* progress = nullptr);

}  // namespace culvert
