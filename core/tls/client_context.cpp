#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "core/base/host_name.h"
#include "core/base/ip.h"
#include "core/base/text.h"
#include "core/tls/callbacks.h"
#include "core/tls/ciphers.h"
#include "core/tls/pem.h"

namespace culvert::tls {
namespace {

// The latest session with each server, for all workers. OpenSSL spoils a TLS 1.3 session by using it, so only copies go
// in and out.
class SessionStore {
 public:
  void keep(const TlsPeer& peer, const SSL_SESSION* session) {
    Owned<SSL_SESSION> copy(SSL_SESSION_dup(session));
    const std::scoped_lock lock(mutex_);
    // Addresses that DNS no longer gives would pile up.
    if (sessions_.size() > kMostServers) sessions_.clear();
    sessions_[key_of(peer)].swap(copy);
  }

  Owned<SSL_SESSION> find(const TlsPeer& peer) {
    const std::scoped_lock lock(mutex_);
    const auto found = sessions_.find(key_of(peer));
    return Owned<SSL_SESSION>(found == sessions_.end() || !found->second ? nullptr
                                                                         : SSL_SESSION_dup(found->second.get()));
  }

 private:
  static constexpr size_t kMostServers = 4096;

  static std::string key_of(const TlsPeer& peer) { return peer.scope + '\0' + peer.server_name; }

  std::mutex mutex_;
  std::unordered_map<std::string, Owned<SSL_SESSION>> sessions_;
};

class ClientContext final : public TlsContext {
 public:
  explicit ClientContext(const TlsClientSpec& spec) : server_name_(spec.server_name), verifies_(spec.verify) {
    SSL_CTX* const context = context_.get();
    SSL_CTX_set_app_data(context, this);
    if (server_name_ && !is_usable_name(canonical_host_name(*server_name_))) {
      throw std::runtime_error("server_name \"" + printable(*server_name_) + "\" is not a host name or IP address");
    }
    warnings_ = limit_versions_and_ciphers(context, spec.policy);
    if (spec.ca || spec.verify) {
      trust_ = spec.ca ? Trust::load(*spec.ca) : Trust::of_system();
      SSL_CTX_set1_cert_store(context, trust_.store.get());
    }
    if (spec.verify) SSL_CTX_set_verify(context, SSL_VERIFY_PEER, note_rejection);
    if (spec.identity) {
      const Identity identity = Identity::load(*spec.identity, context);
      must(SSL_CTX_use_cert_and_key(context, identity.certificate.get(), identity.key.get(), identity.chain.get(), 1));
      certificates_.push_back(identity.info);
    }
    const std::string alpn = alpn_list(spec.alpn);
    must(SSL_CTX_set_alpn_protos(context, as_unsigned(alpn), alpn.size()) == 0);
    if (spec.verify && spec.policy.crl) {
      revocations_.emplace(*spec.policy.crl).enforce_in(context);
      std::ranges::move(revocations_->review(trust_, !spec.ca), std::back_inserter(warnings_));
    }
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
    if (!revocations_) SSL_CTX_sess_set_new_cb(context, keep_session);  // a resumed session shows no certificate
    SSL_CTX_set_cert_cb(context, note_certificate_request, nullptr);
  }

 private:
  // To OpenSSL an empty name means no check, and a leading dot means any name below it.
  static bool is_usable_name(const std::string& name) {
    return !name.empty() && name.front() != '.' && name.size() <= TLSEXT_MAXLEN_host_name &&
           name.find('\0') == std::string::npos;
  }

  SSL* open(TlsPeer& peer) const override {
    Owned<SSL> ssl(must(SSL_new(context_.get())));
    SSL_set_app_data(ssl.get(), &peer);
    SSL_set_connect_state(ssl.get());

    peer.server_name = canonical_host_name(server_name_.value_or(peer.server_name));
    X509_VERIFY_PARAM* const wanted = SSL_get0_param(ssl.get());
    if (const std::optional<IpAddress> ip = IpAddress::parse(peer.server_name)) {
      // RFC 6066 allows no address as a server name.
      must(X509_VERIFY_PARAM_set1_ip(wanted, as_unsigned(ip->bytes()), ip->bytes().size()));
    } else if (is_usable_name(peer.server_name)) {
      X509_VERIFY_PARAM_set_hostflags(wanted, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
      must(X509_VERIFY_PARAM_set1_host(wanted, peer.server_name.data(), peer.server_name.size()));
      must(SSL_set_tlsext_host_name(ssl.get(), peer.server_name.c_str()));
    } else if (verifies_) {
      peer.refusal = "the server has no name to verify; set server_name";
    }

    if (const Owned<SSL_SESSION> session = sessions_.find(peer)) {
      const X509* server = SSL_SESSION_get0_peer(session.get());
      if (!verifies_ || (server && !has_expired(server))) SSL_set_session(ssl.get(), session.get());
    }
    return ssl.release();
  }

  static int note_certificate_request(SSL* ssl, void*) {
    peer_data(ssl).asked_for_certificate = true;
    if (SSL_version(ssl) >= TLS1_3_VERSION) SSL_set_msg_callback(ssl, count_record);
    return 1;
  }

  // Only the first record after the handshake can be the server's verdict on our certificate.
  static void count_record(int is_ours, int /*version*/, int type, const void*, size_t, SSL* ssl, void*) {
    if (is_ours || type != SSL3_RT_INNER_CONTENT_TYPE || SSL_in_init(ssl)) return;
    if (++peer_data(ssl).later_records > 1) SSL_set_msg_callback(ssl, nullptr);
  }

  // Returns whether it took over the reference.
  static int keep_session(SSL* ssl, SSL_SESSION* session) try {
    context_of<ClientContext>(ssl).sessions_.keep(peer_data(ssl), session);
    return 0;
  } catch (const std::bad_alloc&) {
    return 0;
  }

  Owned<SSL_CTX> context_ = new_context(TLS_client_method());
  Trust trust_;
  std::optional<Revocations> revocations_;
  std::optional<std::string> server_name_;
  bool verifies_;
  mutable SessionStore sessions_;
};

}  // namespace
}  // namespace culvert::tls

std::shared_ptr<const culvert::TlsContext> culvert::TlsContext::for_client(const TlsClientSpec& spec) {
  return std::make_shared<tls::ClientContext>(spec);
}
