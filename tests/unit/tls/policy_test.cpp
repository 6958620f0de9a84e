// Versions, ciphers and revocation lists.
#include "tests/unit/tls/peers.h"

namespace culvert::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::ThrowsMessage;

class TlsPolicies : public TlsTest {
 protected:
  Context listener(const TlsPolicy& policy) const {
    return TlsContext::for_server({.certificates = {pair_of(site)}, .policy = policy});
  }
  Context upstream(const TlsPolicy& policy) const { return TlsContext::for_client({.ca = ca.ca(), .policy = policy}); }
  Context guarded(const std::string& crl) const {
    return TlsContext::for_server({.certificates = {pair_of(site)}, .client_ca = ca.ca(), .policy = {.crl = crl}});
  }

  // Empty if the handshake fails.
  static std::string cipher(Visit visit) {
    return visit.exchange().ours.tls->state() == State::open ? SSL_get_cipher_name(visit.ssl()) : "";
  }
  std::string cipher(const std::string& ciphers, int version) const {
    return cipher(Visit(listener({.ciphers = ciphers}), version));
  }

  tls::Owned<SSL_CTX> server_of(int version) const {
    tls::Owned<SSL_CTX> settings = Visit::settings_for(version);
    SSL_CTX_use_certificate_chain_file(settings.get(), site.cert.c_str());
    SSL_CTX_use_PrivateKey_file(settings.get(), site.key.c_str(), SSL_FILETYPE_PEM);
    return settings;
  }

  static std::string refusal(const Context& context, const Certificate& files) {
    return Visit(context, TLS1_3_VERSION).showing(files).exchange().ours.tls->error();
  }

  std::string joined(const std::string& first, const std::string& second) const {
    return dir.write("joined.pem", read_file(first) + read_file(second));
  }

  TempDir dir;
};

TEST_F(TlsPolicies, MinVersionRefusesOlderPeersOnBothSides) {
  const TlsPolicy policy{.min_version = TlsProtocol::v1_3};
  EXPECT_THAT(Visit(listener(policy), TLS1_2_VERSION).exchange().ours.tls->error(), HasSubstr("we need 1.3"));
  EXPECT_NE(cipher(Visit(listener(policy), TLS1_3_VERSION)), "");
  EXPECT_THAT(Visit(upstream(policy), server_of(TLS1_2_VERSION).get()).exchange().ours.tls->error(),
              HasSubstr("we need 1.3"));
  EXPECT_NE(cipher(Visit(upstream({}), server_of(TLS1_2_VERSION).get())), "");
}

TEST_F(TlsPolicies, CiphersOfOneListGoToTheirOwnVersions) {
  const std::string both = "TLS_CHACHA20_POLY1305_SHA256:ECDHE-ECDSA-AES256-GCM-SHA384";
  EXPECT_EQ(cipher(both, TLS1_3_VERSION), "TLS_CHACHA20_POLY1305_SHA256");
  EXPECT_EQ(cipher(both, TLS1_2_VERSION), "ECDHE-ECDSA-AES256-GCM-SHA384");
  const Context narrow = upstream({.ciphers = both});
  EXPECT_EQ(cipher(Visit(narrow, server_of(TLS1_3_VERSION).get())), "TLS_CHACHA20_POLY1305_SHA256");
  EXPECT_EQ(cipher(Visit(narrow, server_of(TLS1_2_VERSION).get())), "ECDHE-ECDSA-AES256-GCM-SHA384");
}

TEST_F(TlsPolicies, OnlySuitesOfTls13AllowNothingElseButOnlyOlderCiphersLeaveIt) {
  EXPECT_EQ(cipher("TLS_AES_256_GCM_SHA384", TLS1_2_VERSION), "");
  EXPECT_EQ(cipher("ECDHE+CHACHA20", TLS1_3_VERSION), "TLS_AES_128_GCM_SHA256");
}

TEST_F(TlsPolicies, CiphersMayHaveStandardNamesOrOnlyTakeAway) {
  EXPECT_EQ(cipher("TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", TLS1_2_VERSION), "ECDHE-ECDSA-AES256-GCM-SHA384");
  EXPECT_EQ(cipher("!AES128, !TLS_AES_128_GCM_SHA256", TLS1_2_VERSION), "ECDHE-ECDSA-AES256-GCM-SHA384");
  EXPECT_EQ(cipher("!AES128, !TLS_AES_128_GCM_SHA256", TLS1_3_VERSION), "TLS_AES_256_GCM_SHA384");
}

TEST_F(TlsPolicies, CiphersThatDoNothingAreReported) {
  EXPECT_THAT([&] { listener({.ciphers = "AES-GCM"}); }, ThrowsMessage<std::runtime_error>(HasSubstr("selects no")));
  EXPECT_THAT(listener({.ciphers = "HIGH:TLS_AES_256:!MD5"})->warnings(), ElementsAre(HasSubstr("have: TLS_AES_256")));
  EXPECT_THAT(upstream({TlsProtocol::v1_3, "HIGH"})->warnings(), ElementsAre(HasSubstr("no effect")));
  EXPECT_THAT(listener({.ciphers = "HIGH:!aNULL:@STRENGTH"})->warnings(), IsEmpty());
}

TEST_F(TlsPolicies, ASessionIsNotResumedWithACipherThatIsNoLongerAllowed) {
  Visit first(server, TLS1_2_VERSION);
  EXPECT_TRUE(Visit(listener({}), TLS1_2_VERSION).resumes(first.get_reply()));
  EXPECT_FALSE(Visit(listener({.ciphers = "ECDHE+CHACHA20"}), TLS1_2_VERSION).resumes(first));
}

TEST_F(TlsPolicies, ARevokedPeerIsRefusedOnBothSidesAndOnlyWhereThereIsAList) {
  const Certificate good = ca.client(), bad = ca.client("stolen.test");
  const std::string crl = ca.revoke({bad.cert, site.cert});
  const Context strict = guarded(crl);
  EXPECT_THAT(strict->warnings(), IsEmpty());
  EXPECT_EQ(refusal(strict, good), "");
  EXPECT_EQ(refusal(strict, bad), "the client's certificate \"CN=stolen.test\" has been revoked");
  EXPECT_THAT(Pair(upstream({.crl = crl}), server).client.tls->error(), HasSubstr("has been revoked"));
  EXPECT_TRUE(Pair(client, server).is_open());
}

TEST_F(TlsPolicies, AListStopsResumption) {
  const Certificate own = ca.client();
  const std::string crl = ca.revoke({});
  const Context open = TlsContext::for_server({.certificates = {pair_of(site)}, .client_ca = ca.ca()});
  for (const int version : {TLS1_2_VERSION, TLS1_3_VERSION}) {
    for (const Context& earlier : {open, guarded(crl)}) {
      Visit first(earlier, version);
      first.showing(own).get_reply();
      EXPECT_EQ(Visit(earlier, version).showing(own).resumes(first), earlier == open);
      Visit again(guarded(crl), version);
      EXPECT_FALSE(again.showing(own).resumes(first));
      EXPECT_EQ(again.heard, "reply");
    }
  }
  const Context checking = upstream({.crl = crl});
  ASSERT_TRUE(Pair(checking, server).get_reply().is_open());
  EXPECT_FALSE(Pair(checking, server).client.tls->was_resumed());
}

TEST_F(TlsPolicies, AnIntermediateNeedsItsOwnListAndIsCheckedInItsRoots) {
  Authority middle("Intermediate", &ca);
  const Certificate own = middle.client();
  EXPECT_THAT(refusal(guarded(ca.revoke({})), own), HasSubstr("its issuer, \"CN=Intermediate\", is not in crl"));
  EXPECT_EQ(refusal(guarded(middle.revoke({})), own), "");
  EXPECT_THAT(refusal(guarded(middle.revoke({own.cert})), own), HasSubstr("\"CN=client.test\" has been revoked"));
  EXPECT_THAT(refusal(guarded(joined(middle.revoke({}), ca.revoke({middle.ca()}))), own),
              HasSubstr("\"CN=Intermediate\" has been revoked"));
  const Context narrow = TlsContext::for_client({.ca = middle.ca(), .policy = {.crl = middle.revoke({})}});
  EXPECT_EQ(Pair(narrow, serving(middle.server())).errors(), "");
}

TEST_F(TlsPolicies, AnExpiredListWarnsAndRefuses) {
  const Context stale = guarded(ca.revoke({}, -1));
  EXPECT_THAT(stale->warnings(), ElementsAre(HasSubstr("the revocation list of \"CN=Test CA\" expired on 2")));
  EXPECT_THAT(refusal(stale, ca.client()), HasSubstr("its issuer, \"CN=Test CA\", expired on 2"));
}

TEST_F(TlsPolicies, AFileThatIsNotThisCasListSaysSo) {
  const auto says = [](const char* text) { return ThrowsMessage<std::runtime_error>(HasSubstr(text)); };
  EXPECT_THAT([&] { guarded(ca.ca()); }, says("holds no revocation list"));
  EXPECT_THAT([&] { guarded(dir.write("cut", read_file(ca.revoke({})).substr(0, 99))); }, says("damaged"));
  EXPECT_THAT([&] { guarded(Authority().revoke({})); }, says("was not signed by the key of the trusted CA"));
  const Context foreign = guarded(Authority("Other CA").revoke({}));
  EXPECT_THAT(foreign->warnings(), ElementsAre(HasSubstr("no revocation list from a trusted CA")));
  EXPECT_THAT(refusal(foreign, ca.client()), HasSubstr("is not in crl"));
}

TEST_F(TlsPolicies, AChainIsSentFromTheLeafUpWhateverTheOrderOfItsFile) {
  const Authority upper("Upper", &ca);
  Authority lower("Lower", &upper);
  const Certificate leaf = lower.server();
  const auto first_in = [](const std::string& file) {
    const std::string text = read_file(file);
    return text.substr(0, text.find("-----BEGIN", 1));
  };
  const std::string backwards = first_in(ca.ca()) + first_in(upper.ca()) + first_in(lower.ca()) + first_in(leaf.cert);
  Visit visit(serving({dir.write("chain.pem", backwards), leaf.key}), TLS1_2_VERSION);
  const STACK_OF(X509)* chain = SSL_get_peer_cert_chain(visit.exchange().ssl());
  std::vector<std::string> names(sk_X509_num(chain));
  for (size_t i = 0; i < names.size(); ++i) names[i] = tls::common_names(sk_X509_value(chain, i)).at(0);
  EXPECT_THAT(names, ElementsAre("localhost", "Lower", "Upper", "Test CA"));
}

}  // namespace
}  // namespace culvert::test
