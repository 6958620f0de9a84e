#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/base/time.h"
#include "core/spec/tls_spec.h"

namespace culvert {

struct HealthSpec {
  Duration interval = 2s;
  Duration timeout = 1s;
  uint32_t rise = 2;
  uint32_t fall = 3;
  std::string send{};
  std::string expect{};  // with `http`, in the body
  std::optional<uint16_t> port{};
  std::string http{};                // the path to ask for; empty if this is no HTTP check
  std::string host{};                // for the Host header, in place of the server's
  std::vector<uint16_t> statuses{};  // any 2xx without them
  bool overrides_tls = false;        // `tls` holds in place of the upstream's, even if it is none
  std::optional<TlsClientSpec> tls{};

  bool operator==(const HealthSpec&) const = default;
};

}  // namespace culvert
