#pragma once

#include <memory>

#include "config/value.h"
#include "core/tls/tls_context.h"

// `tls` sections. Those with equal settings share one context.
namespace culvert::config {

template <class Settings>
struct Tls {
  Settings settings;
  std::shared_ptr<const TlsContext> context;
};

Type<std::optional<Tls<TlsServerSpec>>> listener_tls();
Type<std::optional<Tls<TlsClientSpec>>> upstream_tls();

Type<std::string> alpn_protocol();

}  // namespace culvert::config
