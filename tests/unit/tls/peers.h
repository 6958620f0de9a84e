#pragma once

#include <gmock/gmock.h>

#include "core/tls/certificate.h"
#include "core/tls/tls_session.h"
#include "tests/support/certificates.h"

// Both ends of a TLS connection in memory.
namespace culvert::test {

using Context = std::shared_ptr<const TlsContext>;
using State = TlsSession::State;
using testing::HasSubstr;

inline KeyPair pair_of(const Certificate& files) { return {files.cert, files.key}; }

// A session of ours, with what it has said and understood.
struct End {
  std::unique_ptr<TlsSession> tls;
  Buffer wire{};
  std::string heard{};

  std::string take_wire() { return std::string(std::exchange(wire, {}).view()); }
  void say(Bytes plaintext) { tls->encrypt(plaintext, wire); }

  // As core/proxy does it.
  void hear(Bytes ciphertext, size_t room = 4096) {
    if (tls->state() == State::handshaking) tls->handshake(std::exchange(ciphertext, {}), wire);
    std::string plaintext(room, '\0');
    while (!ciphertext.empty() || tls->has_unread()) {
      heard.append(plaintext, 0, tls->decrypt(std::exchange(ciphertext, {}), plaintext, wire));
    }
  }
};

// Our client and our server, which shake hands at once.
struct Pair {
  Pair(const Context& client_context, const Context& server_context, const std::string& host = "localhost",
       const std::string& listener = "main", const std::string& address = "server", size_t step = kMiB)
      : client{TlsSession::connect(client_context, host, address)},
        server{TlsSession::accept(server_context, listener)} {
    client.tls->handshake({}, client.wire);
    exchange(step);
  }

  void exchange(size_t step = kMiB) {
    const auto carry = [step](End& from, End& to) {
      const std::string bytes = from.take_wire();
      for (size_t at = 0; at < bytes.size(); at += step) to.hear(Bytes(bytes).substr(at, step));
    };
    while (!client.wire.empty() || !server.wire.empty()) {
      carry(client, server);
      carry(server, client);
    }
  }

  // Which brings the ticket.
  Pair& get_reply() {
    server.say("reply");
    exchange();
    return *this;
  }

  std::string errors() const { return client.tls->error() + server.tls->error(); }
  bool is_open() const { return client.tls->state() == State::open && server.tls->state() == State::open; }

  End client, server;
};

// OpenSSL's own end, for what ours would never do, against one of ours.
struct Visit {
  // As the client.
  Visit(const Context& context, int version, const std::string& listener = "main")
      : Visit(TlsSession::accept(context, listener), settings_for(version).get()) {
    SSL_set_connect_state(ssl());
  }

  // As the server.
  Visit(const Context& context, SSL_CTX* settings) : Visit(TlsSession::connect(context, "localhost", "s"), settings) {
    SSL_set_accept_state(ssl());
  }

  Visit(std::unique_ptr<TlsSession> session, SSL_CTX* settings) : ours{std::move(session)}, theirs(SSL_new(settings)) {
    SSL_set_bio(ssl(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  }

  static tls::Owned<SSL_CTX> settings_for(int version) {
    tls::Owned<SSL_CTX> settings(SSL_CTX_new(TLS_method()));
    SSL_CTX_set_security_level(settings.get(), 0);
    SSL_CTX_set_min_proto_version(settings.get(), version);
    SSL_CTX_set_max_proto_version(settings.get(), version);
    return settings;
  }

  SSL* ssl() const { return theirs.get(); }

  std::string take_their_wire() const {
    std::string bytes(BIO_pending(SSL_get_wbio(ssl())), '\0');
    BIO_read(SSL_get_wbio(ssl()), bytes.data(), static_cast<int>(bytes.size()));
    return bytes;
  }

  Visit& exchange() {
    do {
      const std::string answer = ours.take_wire();
      BIO_write(SSL_get_rbio(ssl()), answer.data(), static_cast<int>(answer.size()));
      std::array<char, 4096> plaintext{};
      for (size_t size = 0; SSL_read_ex(ssl(), plaintext.data(), plaintext.size(), &size) == 1;) {
        heard.append(plaintext.data(), size);
      }
      ERR_clear_error();
      ours.hear(take_their_wire());
    } while (!ours.wire.empty());
    return *this;
  }

  Visit& naming(const char* host) {
    SSL_set_tlsext_host_name(ssl(), host);
    return *this;
  }

  Visit& showing(const Certificate& files) {
    SSL_use_certificate_chain_file(ssl(), files.cert.c_str());
    SSL_use_PrivateKey_file(ssl(), files.key.c_str(), SSL_FILETYPE_PEM);
    return *this;
  }

  // Which brings the ticket, in TLS 1.3.
  Visit& get_reply() {
    exchange().ours.say("reply");
    return exchange();
  }

  bool resumes(const Visit& earlier) {
    SSL_set_session(ssl(), tls::Owned<SSL_SESSION>(SSL_SESSION_dup(SSL_get_session(earlier.ssl()))).get());
    return get_reply().ours.tls->was_resumed();
  }

  std::string name_shown() { return tls::common_names(SSL_get0_peer_certificate(exchange().ssl())).at(0); }

  End ours;
  tls::Owned<SSL> theirs;
  std::string heard;
};

class TlsTest : public testing::Test {
 protected:
  static Context serving(const Certificate& files) {
    return TlsContext::for_server({.certificates = {pair_of(files)}});
  }

  Authority ca;
  Certificate site = ca.server();
  Context server = serving(site);
  Context client = TlsContext::for_client({.ca = ca.ca()});
};

// Once for TLS 1.2 and once for 1.3.
class TlsVersionTest : public TlsTest, public testing::WithParamInterface<int> {};

}  // namespace culvert::test
