#pragma once

#include <memory>
#include <string>

#include "core/base/bytes.h"

struct ssl_st;

namespace culvert::sim {

enum class TlsVersion : uint8_t { none, v1_2, v1_3 };

// A PEM file with a key and its self-signed certificate for 127.0.0.1, made once for the process.
const std::string& certificate_file();

// A peer's end of a TLS connection, with no socket. It uses OpenSSL directly, so that it shares no fault with core/tls.
class TlsLayer {
 public:
  enum class Role : uint8_t { client, server };

  TlsLayer(Role role, TlsVersion version);

  std::string decrypt(Bytes ciphertext);  // throws at a bad record or an alert
  void encrypt(Bytes plaintext);          // once established
  void send_close_notify();
  std::string take_ciphertext();

  bool is_established() const;
  bool has_close_notify() const;  // from the other end

 private:
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> ssl_;
};

}  // namespace culvert::sim
