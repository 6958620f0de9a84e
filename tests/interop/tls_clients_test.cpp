#include "tests/interop/peers.h"
#include "tests/support/certificates.h"

namespace culvert::test {
namespace {

Server::Handler serve_page(const std::string& page) {
  return [page](Socket& socket) {
    if (socket.read_until("HTTP/1.1\r\n").empty()) return;
    socket.read_until("\r\n\r\n");
    socket.send("HTTP/1.0 200 OK\r\n\r\n" + page);  // only the end of the stream ends it
  };
}

class TlsClients : public testing::Test {
 protected:
  Result curl(const std::string& name, const std::string& address) const {
    return run({"curl", "--disable", "--silent", "--show-error", "--noproxy", "*", "--cacert", authority_.ca(),
                "--connect-to", "::" + address, "https://" + name + "/"});
  }

  Result s_client(const std::string& address, const Command& options) const {
    Command command{"openssl", "s_client", "-connect", address, "-CAfile", authority_.ca(), "-verify_return_error",
                    "-ign_eof"};
    command.insert(command.end(), options.begin(), options.end());
    return run(command, "GET / HTTP/1.1\r\nHost: x\r\n\r\n");
  }

  Example edge() const {
    return Example("tls-edge.yaml", {{"EDGE_CERT", site_.cert},
                                     {"EDGE_KEY", site_.key},
                                     {"EDGE_API", api_.address()},
                                     {"EDGE_WEB", web_.address()}});
  }

  Authority authority_;
  Certificate site_ = authority_.issue({.names = {"example.test", "*.api.example.test"}});
  Server api_{serve_page(pattern(2 * kMiB))}, web_{serve_page("the web page")};
};

TEST_F(TlsClients, CurlIsRoutedByTheNameItAsksFor) {
  const Example culvert = edge();
  EXPECT_EQ(curl("example.test", culvert.address("EDGE_LISTEN")).out, "the web page");
  const Result large = curl("v1.api.example.test", culvert.address("EDGE_LISTEN"));
  EXPECT_EQ(large.status, 0) << large.err;
  EXPECT_TRUE(large.out == pattern(2 * kMiB));
}

TEST_F(TlsClients, CurlPassesThroughToTheServerThatHoldsTheCertificate) {
  const Example origin = edge();
  const Culvert culvert(
      config_with({.listener = "routes: [{sni: example.test, pipeline: [forward: {to: @origin}]}]", .pipeline = ""}),
      {{"origin", origin.address("EDGE_LISTEN")}});
  EXPECT_EQ(curl("example.test", culvert.address()).out, "the web page");
  EXPECT_NE(curl("v1.api.example.test", culvert.address()).status, 0);
  EXPECT_TRUE(culvert.closes_one_for("no_route"));
}

TEST_F(TlsClients, OpensslResumesASessionOnEveryWorker) {
  const Example culvert = edge();
  const std::string address = culvert.address("EDGE_LISTEN"), session = culvert.dir() / "session";
  for (const char* version : {"-tls1_2", "-tls1_3"}) {
    const Result first = s_client(address, {version, "-sess_out", session});
    EXPECT_EQ(first.status, 0) << first.err;
    EXPECT_CONTAINS(first.out, "the web page");
    for (int worker = 0; worker < 2; ++worker) {
      EXPECT_CONTAINS(s_client(address, {version, "-sess_in", session}).out, "\nReused, ");
    }
  }
}

TEST_F(TlsClients, OpensslIsRefusedBelowVersion12) {
  const Example culvert = edge();
  EXPECT_NE(s_client(culvert.address("EDGE_LISTEN"), {"-tls1_1", "-cipher", "DEFAULT:@SECLEVEL=0"}).status, 0);
  EXPECT_EQ(culvert.close_reason(), "tls_error");
  EXPECT_EQ(web_.accepted(), 0);
}

TEST_F(TlsClients, OpensslGetsOnlyTheAllowedCiphersAndNoResumptionPastARevocationList) {
  const Certificate good = authority_.client(), bad = authority_.client();
  const Culvert culvert(
      config_with({.servers = {web_.address()},
                   .listener = "tls: {cert: " + site_.cert + ", key: " + site_.key + ", client_ca: " + authority_.ca() +
                               ", ciphers: TLS_AES_256_GCM_SHA384, crl: " + authority_.revoke({bad.cert}) + "}"}));
  const std::string session = culvert.dir() / "session";
  const auto showing = [&](const Certificate& own, Command options) {
    options.insert(options.end(), {"-cert", own.cert, "-key", own.key});
    return s_client(culvert.address(), options);
  };
  EXPECT_CONTAINS(showing(good, {"-sess_out", session}).out, "the web page");
  EXPECT_CONTAINS(showing(good, {"-sess_in", session}).out, "New, TLSv1.3, Cipher is TLS_AES_256_GCM_SHA384");
  EXPECT_CONTAINS(showing(good, {"-tls1_2"}).err, "protocol version");
  EXPECT_CONTAINS(showing(bad, {}).err, "certificate revoked");
}

TEST_F(TlsClients, OpensslShowsItsCertificateAndAgreesOnAProtocol) {
  const Culvert culvert(config_with({.servers = {web_.address()},
                                     .listener = "tls: {cert: " + site_.cert + ", key: " + site_.key +
                                                 ", client_ca: " + authority_.ca() + ", alpn: [http/1.1]}"}));
  const Certificate own = authority_.client();
  const Result result = s_client(culvert.address(), {"-cert", own.cert, "-key", own.key, "-alpn", "h2,http/1.1"});
  EXPECT_CONTAINS(result.out, "ALPN protocol: http/1.1");
  EXPECT_CONTAINS(result.out, "the web page");
  EXPECT_CONTAINS(s_client(culvert.address(), {}).err, "certificate required");
}

}  // namespace
}  // namespace culvert::test
