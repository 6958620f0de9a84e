#include "tests/support/data.h"
#include "tests/unit/tls/peers.h"

namespace culvert::test {
namespace {

INSTANTIATE_TEST_SUITE_P(Each, TlsVersionTest, testing::Values(TLS1_2_VERSION, TLS1_3_VERSION));

TEST_F(TlsTest, CarriesBytesBothWaysHoweverTheyAreSplit) {
  for (const size_t step : {1, 7, 5000, 1 << 20}) {
    Pair pair(client, server, "localhost", "main", std::to_string(step), step);
    ASSERT_TRUE(pair.is_open()) << pair.errors();
    pair.client.say(pattern(40'000));
    pair.server.say("pong");
    pair.exchange(step);
    EXPECT_TRUE(pair.server.heard == pattern(40'000));
    EXPECT_EQ(pair.client.heard, "pong");
  }
}

TEST_F(TlsTest, KeepsWhatDoesNotFitAndNothingOnceIdle) {
  const int64_t before = Buffer::held_by_thread();
  Pair pair(client, server);
  pair.client.say("one");
  pair.client.say("two");
  std::string room(2, '\0');
  EXPECT_EQ(pair.server.tls->decrypt(pair.client.take_wire(), room, pair.server.wire), 2);
  EXPECT_TRUE(pair.server.tls->has_unread());
  pair.server.hear("", 1);
  EXPECT_EQ(room + pair.server.heard, "onetwo");
  EXPECT_EQ(Buffer::held_by_thread(), before);
}

TEST_F(TlsTest, HalfARecordIsNothingToRead) {
  Pair pair(client, server);
  pair.client.say("whole");
  const std::string wire = pair.client.take_wire();
  std::string room(100, '\0');
  EXPECT_EQ(pair.server.tls->decrypt(Bytes(wire).substr(0, 10), room, pair.server.wire), 0);
  EXPECT_FALSE(pair.server.tls->has_unread());
}

TEST_F(TlsTest, KeepsDataThatComesWithTheEndOfTheHandshake) {
  End caller{TlsSession::connect(client, "localhost", "s")}, callee{TlsSession::accept(server)};
  caller.say("early");
  caller.hear("");
  callee.hear(caller.take_wire());
  caller.hear(callee.take_wire());
  caller.tls->close(caller.wire);
  callee.hear(caller.take_wire());
  EXPECT_EQ(callee.heard, "early");
  EXPECT_EQ(callee.tls->state(), State::peer_closed);
}

TEST_P(TlsVersionTest, AnswersAfterTheClientHasClosed) {
  Visit visit(server, GetParam());
  SSL_write(visit.exchange().ssl(), "request", 7);
  SSL_shutdown(visit.ssl());
  visit.ours.hear(visit.take_their_wire() + "ignored");
  EXPECT_EQ(visit.ours.heard, "request");
  EXPECT_EQ(visit.ours.tls->state(), State::peer_closed);
  visit.ours.say(pattern(100'000));
  visit.ours.tls->close(visit.ours.wire);
  EXPECT_TRUE(visit.exchange().heard == pattern(100'000));
  EXPECT_TRUE(SSL_get_shutdown(visit.ssl()) & SSL_RECEIVED_SHUTDOWN);
}

TEST_P(TlsVersionTest, ListensAfterItHasClosed) {
  Visit visit(server, GetParam());
  visit.exchange().ours.tls->close(visit.ours.wire);
  EXPECT_TRUE(SSL_get_shutdown(visit.exchange().ssl()) & SSL_RECEIVED_SHUTDOWN);
  visit.ours.tls->close(visit.ours.wire);
  EXPECT_TRUE(visit.ours.wire.empty());
  SSL_write(visit.ssl(), "upload", 6);
  EXPECT_EQ(visit.exchange().ours.heard, "upload");
  EXPECT_EQ(visit.ours.tls->state(), State::open);
}

TEST_P(TlsVersionTest, DeliversWhatCameBeforeADamagedRecord) {
  Visit visit(server, GetParam());
  SSL_write(visit.exchange().ssl(), "good", 4);
  SSL_write(visit.ssl(), "bad", 3);
  std::string wire = visit.take_their_wire();
  wire.back() ^= 1;
  visit.ours.hear(wire);
  EXPECT_EQ(visit.ours.heard, "good");
  EXPECT_THAT(visit.ours.tls->error(), HasSubstr("the client sent a record that does not decrypt"));
  EXPECT_EQ(ERR_peek_error(), 0) << "the next connection of this thread would inherit it";
}

TEST_F(TlsTest, FollowsAKeyUpdate) {
  Visit visit(server, TLS1_3_VERSION);
  SSL_key_update(visit.exchange().ssl(), SSL_KEY_UPDATE_REQUESTED);
  SSL_write(visit.ssl(), "ping", 4);
  visit.exchange().ours.say("pong");
  EXPECT_EQ(visit.exchange().heard, "pong");
  EXPECT_EQ(visit.ours.heard, "ping");
}

TEST_F(TlsTest, RefusesToRenegotiate) {
  Visit visit(server, TLS1_2_VERSION);
  ASSERT_EQ(SSL_renegotiate(visit.exchange().ssl()), 1);
  SSL_do_handshake(visit.ssl());
  EXPECT_EQ(visit.exchange().ours.tls->state(), State::failed);
  EXPECT_THAT(visit.ours.tls->error(), HasSubstr("renegotiate"));
}

TEST_F(TlsTest, RefusesOldVersions) {
  EXPECT_THAT(Visit(server, TLS1_1_VERSION).exchange().ours.tls->error(), HasSubstr("1.2 or later"));
}

TEST_F(TlsTest, RefusesCiphersWithoutForwardSecrecy) {
  Visit visit(serving(ca.issue({.names = {"a.test"}, .rsa_bits = 2048})), TLS1_2_VERSION);
  SSL_set_cipher_list(visit.ssl(), "kRSA");
  EXPECT_THAT(visit.exchange().ours.tls->error(), HasSubstr("no cipher"));
}

TEST_F(TlsTest, SaysWhatCameInsteadOfTlsWithoutQuotingIt) {
  const auto error_after = [](End end, Bytes bytes) {
    end.hear("");
    end.hear(bytes);
    return end.tls->state() == State::failed ? end.tls->error() : "";
  };
  EXPECT_EQ(error_after({TlsSession::accept(server)}, "G"), "the client sent plain text to a TLS port");
  EXPECT_THAT(error_after({TlsSession::accept(server)}, "PROXY TCP4 "), HasSubstr("set proxy_protocol"));
  EXPECT_EQ(error_after({TlsSession::connect(client, "a", "a")}, "220 hi"),
            "the server answered in plain text, not TLS");
  EXPECT_THAT(error_after({TlsSession::accept(server)}, "\x16\x03\x01\xff\xff"), HasSubstr("could not go on"));
}

TEST_F(TlsTest, ChoosesTheProtocolThatTheListenerLikesBest) {
  server = TlsContext::for_server({.certificates = {pair_of(site)}, .alpn = {"h2", "mqtt"}});
  const auto offering = [&](std::vector<std::string> names) {
    return Pair(TlsContext::for_client({.ca = ca.ca(), .alpn = std::move(names)}), server);
  };
  EXPECT_EQ(offering({"x", "mqtt", "h2"}).server.tls->alpn(), "h2");
  EXPECT_EQ(offering({"mqtt"}).client.tls->alpn(), "mqtt");
  EXPECT_TRUE(offering({}).is_open());
  const Pair refused = offering({"x"});
  EXPECT_THAT(refused.server.tls->error(), HasSubstr("the client offers none of the protocols"));
  EXPECT_THAT(refused.client.tls->error(), HasSubstr("the server accepts none of the protocols"));
}

TEST_P(TlsVersionTest, ChoosesTheCertificateByName) {
  server = TlsContext::for_server(
      {.certificates = {pair_of(ca.server("default.test")), pair_of(ca.server("*.db.test")),
                        pair_of(ca.server("One.db.test")), pair_of(ca.issue({.common_name = "old.test"}))}});
  const auto shown = [&](const char* name) { return Visit(server, GetParam()).naming(name).name_shown(); };
  EXPECT_EQ(shown("one.DB.test"), "One.db.test");
  EXPECT_EQ(shown("two.db.test."), "*.db.test");
  EXPECT_EQ(shown("old.test"), "old.test");
  for (const char* name : std::initializer_list<const char*>{"a.two.db.test", "db.test", nullptr}) {
    EXPECT_EQ(shown(name), "default.test");
  }
  EXPECT_EQ(Visit(server, GetParam()).naming("X.Test").exchange().ours.tls->server_name(), "x.test");
}

TEST_P(TlsVersionTest, ServesOneNameWithTwoKindsOfKey) {
  server = TlsContext::for_server(
      {.certificates = {pair_of(ca.issue({.names = {"a.test"}, .common_name = "ecdsa"})),
                        pair_of(ca.issue({.names = {"a.test"}, .common_name = "rsa", .rsa_bits = 2048}))}});
  EXPECT_EQ(Visit(server, GetParam()).naming("a.test").name_shown(), "ecdsa");
  Visit old(server, GetParam());
  SSL_set1_sigalgs_list(old.ssl(), "RSA-PSS+SHA256");
  EXPECT_EQ(old.naming("a.test").name_shown(), "rsa");
}

}  // namespace
}  // namespace culvert::test
