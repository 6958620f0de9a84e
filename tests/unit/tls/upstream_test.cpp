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

// Our handshake is done, and the server has yet to read the end of it.
class VerdictTest : public TlsTest {
 protected:
  void dial(const std::optional<KeyPair>& identity,
            int verification = SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT) {
    const auto settings = other_server(site, TLS1_3_VERSION);
    SSL_CTX_load_verify_file(settings.get(), ca.ca().c_str());
    SSL_CTX_set_verify(settings.get(), verification, nullptr);
    visit.emplace(TlsContext::for_client({.ca = ca.ca(), .identity = identity}), settings.get());
    visit->ours.hear({});
    visit->ours.hear(answer());
    ASSERT_EQ(ours().state(), State::open);
  }

  std::string answer() {
    const std::string flight = visit->ours.take_wire();
    BIO_write(SSL_get_rbio(visit->ssl()), flight.data(), static_cast<int>(flight.size()));
    SSL_do_handshake(visit->ssl());
    return visit->take_their_wire();
  }

  TlsSession& ours() { return *visit->ours.tls; }
  void peek(Bytes ciphertext) { ours().peek(ciphertext, visit->ours.wire); }

  std::optional<Visit> visit;
};

TEST_F(VerdictTest, IsNotAwaitedFromAServerThatAsksForNoCertificate) {
  dial(pair_of(ca.client()), SSL_VERIFY_NONE);
  EXPECT_FALSE(ours().awaits_verdict());
}

TEST_F(VerdictTest, ATicketSaysThatWeWereAccepted) {
  dial(pair_of(ca.client()));
  const std::string tickets = answer();
  peek(tickets.substr(0, 10));
  EXPECT_TRUE(ours().awaits_verdict());
  peek(tickets.substr(10));
  EXPECT_FALSE(ours().awaits_verdict() || ours().was_refused() || ours().has_unread());
}

TEST_F(VerdictTest, AnAlertSaysThatWeWereRefused) {
  Authority stranger("Stranger");
  for (const std::optional<KeyPair>& identity : {std::optional<KeyPair>(), std::optional(pair_of(stranger.client()))}) {
    dial(identity);
    EXPECT_TRUE(ours().awaits_verdict());
    peek(answer());
    EXPECT_TRUE(ours().was_refused()) << ours().error();
    EXPECT_FALSE(ours().awaits_verdict());
  }
}

TEST_F(VerdictTest, ADamagedRecordIsNoRefusal) {
  dial(pair_of(ca.client()));
  std::string tickets = answer();
  tickets[10] ^= 1;
  peek(tickets);
  EXPECT_EQ(ours().state(), State::failed);
  EXPECT_FALSE(ours().was_refused());
}

TEST_F(VerdictTest, APeekLeavesDataForLater) {
  dial(pair_of(ca.client()));
  peek(answer());
  for (const char* record : {"one", "two"}) {
    SSL_write(visit->ssl(), record, 3);
    peek(visit->take_their_wire());
    EXPECT_TRUE(ours().has_unread());
  }
  SSL_shutdown(visit->ssl());
  peek(visit->take_their_wire());
  visit->ours.hear({});
  EXPECT_EQ(visit->ours.heard, "onetwo");
  EXPECT_EQ(ours().state(), State::peer_closed);
}

TEST_P(TlsVersionTest, ALackOfACertificateIsARefusal) {
  const auto settings = other_server(site, GetParam());
  SSL_CTX_set_verify(settings.get(), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  EXPECT_TRUE(Visit(client, settings.get()).exchange().ours.tls->was_refused());
  EXPECT_FALSE(Visit(client, other_server(site, TLS1_1_VERSION).get()).exchange().ours.tls->was_refused());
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
