#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/base/host_name.h"
#include "core/tls/callbacks.h"
#include "core/tls/ciphers.h"
#include "core/tls/pem.h"
#include "core/tls/ticket_keys.h"

namespace culvert::tls {
namespace {

// For TLS 1.2: forward secrecy always, and CBC only for clients that have nothing better.
constexpr const char* kServerCiphers = "ECDHE+AESGCM+AES128:ECDHE+AESGCM:ECDHE+CHACHA20:ECDHE+AES:!AESCCM";
constexpr size_t kServerNameOffset = 5;  // in the extension, whose form OpenSSL checks later
constexpr int kMostNamedAuthorities = 32;

// One OpenSSL context serves every certificate: a context each would make ten thousand of them slow to load.
class ServerContext final : public TlsContext {
 public:
  explicit ServerContext(const TlsServerSpec& spec) : alpn_(alpn_list(spec.alpn)) {
    SSL_CTX* const context = context_.get();
    SSL_CTX_set_app_data(context, this);
    SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
    must(SSL_CTX_set_cipher_list(context, kServerCiphers));
    warnings_ = limit_versions_and_ciphers(context, spec.policy);
    SSL_CTX_set_num_tickets(context, 0);  // TlsSession sends one later
    use_process_ticket_keys(context);
    load_certificates(spec.certificates);
    if (spec.client_ca) require_client_certificate(*spec.client_ca, spec.client_names);
    if (spec.client_ca && spec.policy.crl) check_revocations(*spec.policy.crl);
    client_policy_ = sha256(client_policy_ + spec.policy.ciphers);  // a resumed session keeps its cipher

    SSL_CTX_set_client_hello_cb(context, on_hello, nullptr);
    SSL_CTX_set_tlsext_servername_callback(context, acknowledge_name);
    SSL_CTX_set_cert_cb(context, present_certificates, nullptr);
    if (!alpn_.empty()) SSL_CTX_set_alpn_select_cb(context, choose_protocol, nullptr);
  }

 private:
  // The certificates for one name, at most one of each key type; OpenSSL picks what the client can use.
  struct Site {
    std::vector<const Identity*> identities;
    std::string fingerprints;

    void add(const Identity& identity, const std::string& fingerprint) {
      const auto key_type = [](const Identity* one) { return EVP_PKEY_get_base_id(one->key.get()); };
      if (std::ranges::count(identities, key_type(&identity), key_type) > 0) return;
      identities.push_back(&identity);
      fingerprints += fingerprint;
    }
  };

  SSL* open(TlsPeer& peer) const override {
    SSL* ssl = must(SSL_new(context_.get()));
    SSL_set_app_data(ssl, &peer);
    SSL_set_accept_state(ssl);
    return ssl;
  }

  void load_certificates(const std::vector<KeyPair>& pairs) {
    if (pairs.empty()) throw std::runtime_error("a TLS listener needs a certificate");
    for (const KeyPair& files : pairs) identities_.push_back(Identity::load(files, context_.get()));
    for (const Identity& identity : identities_) {
      certificates_.push_back(identity.info);
      const std::string fingerprint = fingerprint_of(identity.certificate.get());
      if (default_site_.identities.empty()) default_site_.add(identity, fingerprint);
      for (const std::string& name : host_names(identity.certificate.get())) {
        if (!name.empty()) sites_[canonical_host_name(name)].add(identity, fingerprint);
      }
    }
  }

  void require_client_certificate(const std::filesystem::path& ca, const std::vector<std::string>& names) {
    SSL_CTX* const context = context_.get();
    trust_ = Trust::load(ca);
    SSL_CTX_set1_cert_store(context, trust_.store.get());
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, verify_client);
    // Naming the CAs helps a client to pick its certificate, but a whole bundle would swell every handshake.
    const Certificates authorities(must(X509_STORE_get1_all_certs(trust_.store.get())));
    const int count = sk_X509_num(authorities.get());
    for (int i = 0; count <= kMostNamedAuthorities && i < count; ++i) {
      must(SSL_CTX_add_client_CA(context, sk_X509_value(authorities.get(), i)));
    }
    // Only tickets are checked for a certificate that has expired since.
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_session_ticket_cb(context, nullptr, check_ticket, nullptr);

    std::string policy = trust_.fingerprint;
    for (const std::string& name : names) {
      client_names_.insert(name.find("://") == std::string::npos ? canonical_host_name(name) : name);
      policy += sha256(name);
    }
    client_policy_ = sha256(policy);
  }

  // It stops resumption, in which a client shows no certificate.
  void check_revocations(const std::filesystem::path& crl) {
    revocations_.emplace(crl).enforce_in(context_.get());
    std::ranges::move(revocations_->review(trust_, false), std::back_inserter(warnings_));
    SSL_CTX_set_options(context_.get(), SSL_OP_NO_TICKET);
  }

  // A certificate's wildcard stands for one label.
  const Site& site_for(const std::string& name) const {
    auto site = sites_.find(name);
    const size_t dot = name.find('.');
    if (site == sites_.end() && dot != std::string::npos) site = sites_.find('*' + name.substr(dot));
    return site == sites_.end() ? default_site_ : site->second;
  }

  bool admits(const X509* client) const {
    const auto is_listed = [this](const std::string& name) { return client_names_.contains(name); };
    if (client_names_.empty()) return true;
    // Beside alternative names, the common name escapes the name constraints of its CA.
    if (X509_get_ext_by_NID(client, NID_subject_alt_name, -1) < 0) {
      return std::ranges::any_of(common_names(client), is_listed, canonical_host_name);
    }
    return std::ranges::any_of(alternative_names(client, {GEN_DNS, GEN_EMAIL, GEN_IPADD}), is_listed,
                               canonical_host_name) ||
           std::ranges::any_of(alternative_names(client, {GEN_URI}), is_listed);
  }

  // Runs before OpenSSL looks for a session, which it resumes only under the id context that the session began with.
  static int on_hello(SSL* ssl, int* alert, void*) try {
    const auto& self = context_of<ServerContext>(ssl);
    TlsPeer& peer = peer_data(ssl);
    const unsigned char* extension = nullptr;
    size_t size = 0;
    const bool has_name =
        SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &extension, &size) && size > kServerNameOffset;
    peer.server_name = canonical_host_name(has_name ? as_bytes(extension, size).substr(kServerNameOffset) : "");
    const std::string id = sha256(self.client_policy_ + peer.scope + '\0' + peer.server_name + '\0' +
                                  self.site_for(peer.server_name).fingerprints);
    must(SSL_set_session_id_context(ssl, as_unsigned(id), id.size()));
    return SSL_CLIENT_HELLO_SUCCESS;
  } catch (const std::bad_alloc&) {
    *alert = SSL_AD_INTERNAL_ERROR;
    return SSL_CLIENT_HELLO_ERROR;
  }

  static int acknowledge_name(SSL*, int*, void*) { return SSL_TLSEXT_ERR_OK; }

  static int present_certificates(SSL* ssl, void*) try {
    const Site& site = context_of<ServerContext>(ssl).site_for(peer_data(ssl).server_name);
    return std::ranges::all_of(site.identities, [ssl](const Identity* identity) { return identity->install(ssl); });
  } catch (const std::bad_alloc&) {
    return 0;
  }

  static int choose_protocol(SSL* ssl, const unsigned char** chosen, unsigned char* chosen_size,
                             const unsigned char* offered, unsigned offered_size, void*) {
    const std::string& ours = context_of<ServerContext>(ssl).alpn_;
    const int result = SSL_select_next_proto(const_cast<unsigned char**>(chosen), chosen_size, as_unsigned(ours),
                                             ours.size(), offered, offered_size);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
  }

  static int verify_client(int is_good, X509_STORE_CTX* verification) try {
    if (is_good && X509_STORE_CTX_get_error_depth(verification) == 0) {
      is_good = context_of<ServerContext>(connection_of(verification)).admits(X509_STORE_CTX_get0_cert(verification));
      if (!is_good) X509_STORE_CTX_set_error(verification, X509_V_ERR_APPLICATION_VERIFICATION);
    }
    return note_rejection(is_good, verification);
  } catch (const std::bad_alloc&) {
    return 0;
  }

  // Each resumption brings a new ticket, so without this a client could outlive its certificate for ever.
  static SSL_TICKET_RETURN check_ticket(SSL*, SSL_SESSION* session, const unsigned char*, size_t,
                                        SSL_TICKET_STATUS status, void*) {
    const bool was_opened = status == SSL_TICKET_SUCCESS || status == SSL_TICKET_SUCCESS_RENEW;
    const X509* client = was_opened ? SSL_SESSION_get0_peer(session) : nullptr;
    if (!client || has_expired(client)) return SSL_TICKET_RETURN_IGNORE_RENEW;
    return status == SSL_TICKET_SUCCESS ? SSL_TICKET_RETURN_USE : SSL_TICKET_RETURN_USE_RENEW;
  }

  Owned<SSL_CTX> context_ = new_context(TLS_server_method());
  std::vector<Identity> identities_;
  std::unordered_map<std::string, Site> sites_;
  Site default_site_;
  std::string alpn_;
  Trust trust_;
  std::optional<Revocations> revocations_;
  std::unordered_set<std::string> client_names_;
  std::string client_policy_ = sha256("");  // changes with whatever decides which clients may connect
};

}  // namespace
}  // namespace culvert::tls

std::shared_ptr<const culvert::TlsContext> culvert::TlsContext::for_server(const TlsServerSpec& spec) {
  return std::make_shared<tls::ServerContext>(spec);
}
