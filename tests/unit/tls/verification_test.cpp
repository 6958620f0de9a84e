#include "tests/unit/tls/peers.h"

namespace culvert::test {
namespace {

TEST_F(TlsTest, VerifiesAServersNameOrAddress) {
  for (const char* host : {"localhost", "LocalHost.", "127.0.0.1", "::1"})
    EXPECT_EQ(Pair(client, server, host).errors(), "");
  EXPECT_EQ(Pair(client, server, "127.0.0.1").server.tls->server_name(), "") << "an address is not sent as a name";
  EXPECT_THAT(Pair(client, serving(ca.wrong_name())).client.tls->error(), HasSubstr("for wrong.test, not localhost"));
  EXPECT_THAT(Pair(client, server, "127.0.0.2").client.tls->error(), HasSubstr("not the address 127.0.0.2"));
  EXPECT_THAT(Pair(client, server, "").client.tls->error(), HasSubstr("no name to verify"));
}

TEST_F(TlsTest, ServerNameReplacesTheHost) {
  const Pair pair(TlsContext::for_client({.ca = ca.ca(), .server_name = "a.db.test"}), serving(ca.server("*.db.test")));
  EXPECT_TRUE(pair.is_open()) << pair.errors();
  EXPECT_EQ(pair.server.tls->server_name(), "a.db.test");
  EXPECT_THROW(TlsContext::for_client({.server_name = ".test"}), std::runtime_error);
}

TEST_F(TlsTest, BothSidesLearnWhyAServerIsRefused) {
  const Pair expired(client, serving(ca.expired()));
  EXPECT_THAT(expired.client.tls->error(), HasSubstr("the server's certificate \"CN=localhost\" expired on 2"));
  EXPECT_THAT(expired.server.tls->error(), HasSubstr("the client says that our certificate has expired"));

  Authority other("Other CA");
  const Pair unknown(client, serving(other.server()));
  EXPECT_THAT(unknown.client.tls->error(), HasSubstr("unknown CA as its issuer, \"CN=Other CA\""));
  EXPECT_THAT(unknown.server.tls->error(), HasSubstr("does not trust the CA"));

  const Pair early(client, serving(ca.issue({.names = {"localhost"}, .first_day = 2})));
  EXPECT_THAT(early.client.tls->error(), HasSubstr("is not valid until"));
}

TEST_F(TlsTest, VerifiesByDefaultAgainstTheSystemsRoots) {
  EXPECT_THAT(Pair(TlsContext::for_client({}), server).client.tls->error(), HasSubstr("unknown CA"));
  EXPECT_TRUE(Pair(TlsContext::for_client({.verify = false}), serving(ca.expired()), "other.test").is_open());
  setenv("SSL_CERT_FILE", ca.ca().c_str(), 1);
  EXPECT_TRUE(Pair(TlsContext::for_client({}), server).is_open());
  unsetenv("SSL_CERT_FILE");
}

TEST_F(TlsTest, SendsTheChainAndMayTrustAnyPartOfIt) {
  Authority intermediate("Intermediate", &ca);
  const Context chained = serving(intermediate.server());
  EXPECT_TRUE(Pair(client, chained).is_open());
  const Context narrow = TlsContext::for_client({.ca = intermediate.ca()});
  EXPECT_TRUE(Pair(narrow, chained).is_open());
  EXPECT_FALSE(Pair(narrow, server).is_open());
}

TEST_F(TlsTest, APeersNameCannotForgeALogLine) {
  const std::string error = Pair(client, serving(ca.issue({.common_name = "a\nb\x1b"}))).client.tls->error();
  EXPECT_THAT(error, HasSubstr("wrong name"));
  EXPECT_EQ(error.find_first_of("\n\x1b"), std::string::npos);
}

TEST_P(TlsVersionTest, ClientCaMakesACertificateMandatory) {
  server = TlsContext::for_server({.certificates = {pair_of(site)}, .client_ca = ca.ca()});
  const auto error_of = [&](const Certificate& files) {
    return Visit(server, GetParam()).showing(files).exchange().ours.tls->error();
  };
  Authority other("Other CA");
  EXPECT_EQ(Visit(server, GetParam()).showing(ca.client()).exchange().ours.tls->state(), State::open);
  EXPECT_THAT(Visit(server, GetParam()).exchange().ours.tls->error(), HasSubstr("the client sent no certificate"));
  EXPECT_THAT(error_of(other.client()), HasSubstr("the client's certificate \"CN=client.test\" has an unknown CA"));
  EXPECT_THAT(error_of(ca.expired()), HasSubstr("expired on"));
}

TEST_F(TlsTest, ClientNamesLimitWhoseCertificate) {
  server =
      TlsContext::for_server({.certificates = {pair_of(site)},
                              .client_ca = ca.ca(),
                              .client_names = {"App.test", "Build Robot", "spiffe://a/Web", "a@b.test", "10.0.0.1"}});
  const auto showing = [&](const CertificateOptions& options) {
    return Pair(TlsContext::for_client({.ca = ca.ca(), .identity = pair_of(ca.issue(options))}), server);
  };
  for (const char* name : {"app.TEST", "spiffe://a/Web", "a@b.test", "10.0.0.1"}) {
    EXPECT_TRUE(showing({.names = {"other.test", name}}).is_open()) << name;
  }
  EXPECT_TRUE(showing({.common_name = "Build Robot"}).is_open());
  EXPECT_FALSE(showing({.names = {"other.test"}, .common_name = "app.test"}).is_open());
  for (const char* name : {"x.app.test", "*.test", "spiffe://a/web"}) {
    EXPECT_THAT(showing({.names = {name}}).server.tls->error(), HasSubstr("no name that is in client_names")) << name;
  }
  EXPECT_THAT(Pair(client, server).client.tls->error(), HasSubstr("the server requires a client certificate"));
}

}  // namespace
}  // namespace culvert::test
