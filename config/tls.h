#pragma once

#include <memory>

#include "config/value.h"
#include "core/tls/tls_context.h"

// `tls` sections. Their files are loaded into the Context: a listener's by load_listener_tls(), since that depends on
// its `starttls`.
namespace culvert::config {

Type<std::optional<TlsServerSpec>> listener_tls();
Type<std::optional<TlsClientSpec>> upstream_tls();

void load_listener_tls(TlsServerSpec& spec, std::string_view starttls, const Value& value);

Type<std::string> alpn_protocol();
Type<std::string> starttls_protocol();  // empty for `off`

}  // namespace culvert::config
