#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/base/cidr.h"
#include "core/connection/prefix_index.h"
#include "core/framing/client_hello.h"
#include "core/spec/spec.h"

namespace culvert {

struct RouteQuery {
  Endpoint client;
  Bytes first_bytes;                        // decrypted, if we terminate TLS
  const ClientHello* terminated = nullptr;  // the name and protocol of our own handshake; else read from first_bytes
  bool no_more_bytes = false;               // the stream ended or the deadline passed
  HelloProgress* progress = nullptr;        // kept by the caller from one query of a connection to the next
  size_t first_route = 0;                   // the earlier ones have been ruled out
};

struct RouteChoice {
  enum class Kind : uint8_t { route, none, need_bytes, bad_hello };

  Kind kind = Kind::none;
  size_t index = 0;          // route
  std::string_view error{};  // bad_hello; static text
};

// Finds the first route whose conditions hold, as early as the bytes so far decide it. Immutable.
class RouteTable {
 public:
  explicit RouteTable(std::span<const RouteConditions> routes);

  RouteChoice choose(const RouteQuery& query) const;

 private:
  std::array<PrefixIndex, 4> indexes_;  // one for each kind of condition
  std::vector<uint8_t> shapes_;         // the sets of kinds that routes use, as bits
  std::vector<size_t> unconditional_;   // but for a `when`, which is for the caller to test
  bool reads_hello_ = false;
};

}  // namespace culvert
