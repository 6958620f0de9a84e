#pragma once

#include <memory>

#include "config/value.h"
#include "core/tls/tls_context.h"

// `tls` sections. Their files are loaded into the Context.
namespace culvert::config {

Type<std::optional<TlsServerSpec>> listener_tls();
Type<std::optional<TlsClientSpec>> upstream_tls();

Type<std::string> alpn_protocol();

}  // namespace culvert::config
