#pragma once

#include <map>

#include "core/spec/spec.h"
#include "core/tls/tls_context.h"

namespace culvert {

// A context for each of a configuration's TLS settings. Those that are equal share one.
struct TlsContexts {
  std::map<TlsServerSpec, std::shared_ptr<const TlsContext>> of_listeners{};
  std::map<TlsClientSpec, std::shared_ptr<const TlsContext>> of_upstreams{};
};

// A Spec with the certificates that it names. They are read with the file, so that a bad one refuses the file.
struct LoadedSpec : Spec {
  TlsContexts tls{};
};

}  // namespace culvert
