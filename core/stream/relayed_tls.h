#pragma once

#include "core/migration/records.h"
#include "core/stream/relay_table.h"
#include "core/tls/tls_state.h"

namespace culvert {

// A TLS session that a TlsRelay keeps, as the engine that has the connection sees it.
class RelayedTls final : public TlsState {
 public:
  explicit RelayedTls(RelayRecord record) : record_(std::move(record)), status_((*record_.table)[record_.slot]) {}

  const RelayRecord& record() const { return record_; }
  RelayStatus& status() const { return status_; }

  State state() const override {
    if (status_.error == EPROTO) return State::failed;
    if (status_.awaits_handshake) return State::handshaking;
    return status_.input == RelayStatus::Input::close_notify ? State::peer_closed : State::open;
  }
  std::string error() const override { return status_.error == 0 ? "" : std::string(status_.failure.view()); }
  std::string_view server_name() const override { return status_.is_established ? status_.server_name.view() : ""; }
  std::string_view alpn() const override { return status_.is_established ? status_.alpn.view() : ""; }
  std::string_view peer_name() const override { return status_.is_established ? status_.peer_name.view() : ""; }
  bool awaits_verdict() const override { return false; }
  bool was_refused() const override { return status_.error != 0 && status_.was_refused; }

 private:
  RelayRecord record_;
  RelayStatus& status_;
};

}  // namespace culvert
