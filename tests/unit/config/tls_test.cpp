#include "tests/support/certificates.h"
#include "tests/unit/config/loading.h"

namespace culvert::config {
namespace {

std::string pair_of(const test::Certificate& files) { return "cert: " + files.cert + ", key: " + files.key; }

std::string terminating(const std::string& tls) { return with_listener("pipeline: [echo], tls: {" + tls + "}"); }

TEST(TlsSettings, FilesAreRelativeToTheConfigurationLoadedOnceAndWatched) {
  test::Authority authority;
  const test::Certificate site = authority.server();
  const test::TempDir dir;
  dir.link("site.pem", site.cert);
  dir.link("site.key", site.key);
  const LoadedSpec spec = load_file(dir.write("c.yaml", R"(
listeners:
  a: {listen: ":1", pipeline: [echo], tls: {cert: site.pem, key: site.key}}
  b: {listen: ":2", pipeline: [echo], tls: {certificates: [{cert: ./site.pem, key: site.key}]}}
  c: {listen: ":3", pipeline: [echo], tls: {cert: site.pem, key: site.key, alpn: h2}}
)"));
  ASSERT_TRUE(spec.listeners.at(0)->tls);
  EXPECT_EQ(spec.listeners.at(0)->tls, spec.listeners.at(1)->tls);
  EXPECT_NE(spec.listeners.at(0)->tls, spec.listeners.at(2)->tls);
  EXPECT_EQ(spec.tls.of_listeners.size(), 2);
  EXPECT_THAT(spec.files, ElementsAre(dir / "c.yaml", dir / "site.key", dir / "site.pem"));
}

TEST(TlsSettings, ListenerFaults) {
  test::Authority authority;
  const test::Certificate site = authority.server();
  EXPECT_THAT(errors(terminating("")), says(R"(needs "cert" and "key")"));
  EXPECT_THAT(errors(terminating("cert: a.pem")), says(R"("key" is missing)"));
  EXPECT_THAT(errors(terminating("cert: a.pem, key: a.pem")), says("1", "/conf/a.pem"));
  EXPECT_THAT(errors(terminating(pair_of({site.cert, authority.client().key}))), says("key"));
  EXPECT_THAT(errors(terminating(pair_of(site) + ", client_names: [a]")), says("client_ca"));
  EXPECT_THAT(errors(with_listener("tls: {" + pair_of(site) + "}, routes: [{alpn: h2, pipeline: [echo]}]")),
              says("add it to alpn under tls"));
}

TEST(TlsSettings, StartTlsGivesItsAlpnToAListenerThatHasNone) {
  test::Authority authority;
  const auto alpn_with = [files = pair_of(authority.server())](const std::string& more) {
    return load(with_listener("pipeline: [echo], starttls: postgres, tls: {" + files + more + "}"))
        .listeners.at(0)
        ->tls->alpn;
  };
  EXPECT_THAT(alpn_with(""), ElementsAre("postgresql"));
  EXPECT_THAT(alpn_with(", alpn: own"), ElementsAre("own"));
  EXPECT_THAT(errors(with_listener("pipeline: [echo], starttls: smtp")), says("postgres"));
}

TEST(TlsSettings, AnExpiredCertificateIsAWarning) {
  test::Authority authority;
  const test::Certificate old = authority.expired();
  EXPECT_THAT(load(terminating(pair_of(old))).warnings, says(old.cert + " expired on"));
}

TEST(TlsSettings, VersionsCiphersAndRevocationLists) {
  test::Authority authority;
  const std::string files = pair_of(authority.server()), crl = authority.revoke({}, -1);
  const Spec spec =
      load(with_upstream("tls: {min_version: 1.3, ciphers: [TLS_AES_256_GCM_SHA384, HIGH], ca: " + authority.ca() +
                         ", crl: " + crl + "}"));
  EXPECT_TRUE(spec.upstreams.at(0)->tls->policy == (TlsPolicy{TlsProtocol::v1_3, "TLS_AES_256_GCM_SHA384:HIGH", crl}));
  EXPECT_THAT(spec.warnings, says("the revocation list of \"CN=Test CA\" expired on"));
  EXPECT_THAT(errors(terminating(files + ", min_version: 1.1")), says("1.2 or 1.3"));
  EXPECT_THAT(errors(terminating(files + ", ciphers: none")), says("selects no cipher"));
  EXPECT_THAT(errors(terminating(files + ", crl: " + crl)), says("client_ca"));
  EXPECT_THAT(errors(with_upstream("tls: {verify: false, crl: " + crl + "}")), says("verify: false"));
}

TEST(TlsSettings, Upstream) {
  test::Authority authority;
  EXPECT_TRUE(load(with_upstream("tls: true")).upstreams.at(0)->tls);
  const Spec mutual = load(with_upstream("tls: {ca: " + authority.ca() + ", " + pair_of(authority.client()) + "}"));
  EXPECT_EQ(mutual.files.size(), 4);
  EXPECT_THAT(errors(with_upstream("tls: {ca: none.pem}")), says("/conf/none.pem"));
  EXPECT_THAT(errors(kMinimal + "upstreams: {u: {servers: [unix:a], tls: true}}"), says("add server_name"));
}

}  // namespace
}  // namespace culvert::config
