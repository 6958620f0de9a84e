#include "tests/unit/tls/peers.h"

namespace culvert::test {
namespace {

tls::Owned<SSL_CTX> other_server(const Certificate& files, int version) {
  tls::Owned<SSL_CTX> settings = Visit::settings_for(version);
  SSL_CTX_use_certificate_chain_file(settings.get(), files.cert.c_str());
  SSL_CTX_use_PrivateKey_file(settings.get(), files.key.c_str(), SSL_FILETYPE_PEM);
  return settings;
}

TEST_P(TlsVersionTest, ResumesWithAnotherServerUntilItForgets) {
  const auto settings = other_server(site, GetParam());
  EXPECT_FALSE(Visit(client, settings.get()).exchange().ours.tls->was_resumed());
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(Visit(client, settings.get()).exchange().ours.tls->was_resumed());
  Visit restarted(client, other_server(site, GetParam()).get());
  EXPECT_EQ(restarted.exchange().ours.tls->state(), State::open);
  EXPECT_FALSE(restarted.ours.tls->was_resumed());
}

TEST_F(TlsTest, RefusesAnOldServer) {
  EXPECT_THAT(Visit(client, other_server(site, TLS1_1_VERSION).get()).exchange().ours.tls->error(),
              HasSubstr("1.2 or later"));
}

TEST_F(TlsTest, RefusesAServersRequestToRenegotiate) {
  Visit visit(client, other_server(site, TLS1_2_VERSION).get());
  ASSERT_EQ(SSL_renegotiate(visit.exchange().ssl()), 1);
  SSL_do_handshake(visit.ssl());
  visit.ours.hear(visit.take_their_wire());
  EXPECT_THAT(visit.ours.tls->error(), HasSubstr("the server asked to renegotiate"));
}

// Our end has read the first records of a ticket that takes several.
class HalfATicketTest : public TlsTest {
 protected:
  HalfATicketTest() {
    const auto settings = other_server(site, TLS1_3_VERSION);
    const auto enlarge = [](SSL* ssl, void*) {
      return SSL_SESSION_set1_ticket_appdata(SSL_get_session(ssl), std::string(2000, 't').data(), 2000);
    };
    SSL_CTX_set_session_ticket_cb(settings.get(), enlarge, nullptr, nullptr);
    SSL_CTX_set_max_send_fragment(settings.get(), 512);
    visit.emplace(client, settings.get());
    SSL_new_session_ticket(visit->exchange().ssl());
    SSL_do_handshake(visit->ssl());
    rest = visit->take_their_wire();
    visit->ours.hear(rest.substr(0, 1200));
    rest.erase(0, 1200);
  }

  std::optional<Visit> visit;
  std::string rest;
};

TEST_F(HalfATicketTest, WritesWaitForTheRest) {
  visit->ours.say("one");
  visit->ours.say("two");
  visit->ours.tls->close(visit->ours.wire);
  visit->ours.hear(rest);
  EXPECT_EQ(visit->exchange().heard, "onetwo");
  EXPECT_TRUE(SSL_get_shutdown(visit->ssl()) & SSL_RECEIVED_SHUTDOWN);
}

TEST_F(HalfATicketTest, ButNotWithoutLimit) {
  for (int i = 0; i < 5; ++i) visit->ours.say(std::string(256 * kKiB, 'x'));
  EXPECT_EQ(visit->ours.tls->error(), "the server left a handshake message unfinished");
}

}  // namespace
}  // namespace culvert::test
