#include <thread>

#include "core/tls/ticket_keys.h"
#include "tests/support/wait.h"
#include "tests/unit/tls/peers.h"

namespace culvert::test {
namespace {

TEST_P(TlsVersionTest, ResumesAfterAReloadButNotOnAnotherListener) {
  Visit first(server, GetParam());
  first.naming("localhost").get_reply();
  Visit second(serving(site), GetParam());
  EXPECT_TRUE(second.naming("localhost").resumes(first));
  EXPECT_EQ(second.ours.tls->server_name(), "localhost");
  EXPECT_TRUE(Visit(server, GetParam()).naming("localhost").resumes(second));

  EXPECT_FALSE(Visit(server, GetParam(), "other").naming("localhost").resumes(first));
  EXPECT_FALSE(Visit(server, GetParam()).naming("other.test").resumes(first));
  EXPECT_FALSE(Visit(serving(ca.server()), GetParam()).naming("localhost").resumes(first));
}

TEST_P(TlsVersionTest, AChangeInClientVerificationEndsOldSessions) {
  const auto requiring = [&](const Authority& authority, std::vector<std::string> names) {
    return TlsContext::for_server({{pair_of(site)}, authority.ca(), std::move(names)});
  };
  Visit anonymous(server, GetParam()), known(requiring(ca, {}), GetParam());
  anonymous.get_reply();
  known.showing(ca.client()).get_reply();
  EXPECT_TRUE(Visit(requiring(ca, {}), GetParam()).resumes(known));
  EXPECT_FALSE(Visit(requiring(ca, {}), GetParam()).resumes(anonymous));
  EXPECT_FALSE(Visit(requiring(ca, {"other.test"}), GetParam()).resumes(known));
  EXPECT_FALSE(Visit(requiring(Authority(), {}), GetParam()).resumes(known));
}

TEST_F(TlsTest, TheTicketWaitsForTheFirstReply) {
  Visit visit(server, TLS1_3_VERSION);
  EXPECT_FALSE(SSL_SESSION_has_ticket(SSL_get_session(visit.exchange().ssl())));
  SSL_write(visit.ssl(), "request", 7);
  SSL_shutdown(visit.ssl());
  visit.ours.hear(visit.take_their_wire());
  EXPECT_TRUE(visit.ours.wire.empty());
  EXPECT_EQ(visit.get_reply().heard, "reply");
  EXPECT_TRUE(Visit(server, TLS1_3_VERSION).resumes(visit));
}

TEST_F(TlsTest, TheFirstReplyMayLeaveInTheMiddleOfAnIncomingRecord) {
  Pair pair(client, server);
  pair.client.say("request");
  const std::string record = pair.client.take_wire();
  pair.server.hear(record.substr(0, 10));
  EXPECT_EQ(pair.get_reply().client.heard, "reply");
  pair.server.hear(record.substr(10));
  EXPECT_EQ(pair.server.heard, "request");
}

TEST_F(TlsTest, ResumesByIdForClientsWithoutTickets) {
  Visit first(server, TLS1_2_VERSION), second(server, TLS1_2_VERSION), elsewhere(server, TLS1_2_VERSION, "other");
  for (const Visit* visit : {&first, &second, &elsewhere}) SSL_set_options(visit->ssl(), SSL_OP_NO_TICKET);
  first.exchange().ours.tls.reset();
  EXPECT_TRUE(second.resumes(first));
  EXPECT_FALSE(elsewhere.resumes(first));
}

TEST_F(TlsTest, NoSessionOutlivesThePeersCertificate) {
  const Certificate brief = ca.issue({.names = {"localhost"}, .last_day = 0, .extra_seconds = 3});
  const Context strict = TlsContext::for_server({.certificates = {pair_of(site)}, .client_ca = ca.ca()});
  const Context brief_client = TlsContext::for_client({.ca = ca.ca(), .identity = pair_of(brief)});
  const Context brief_server = serving(brief);
  ASSERT_TRUE(Pair(brief_client, strict).get_reply().is_open());
  ASSERT_TRUE(Pair(client, brief_server).get_reply().is_open());
  EXPECT_TRUE(eventually([&] { return !Pair(brief_client, strict).get_reply().is_open(); }));
  EXPECT_THAT(Pair(client, brief_server).client.tls->error(), HasSubstr("expired"));
}

TEST_F(TlsTest, ReusesASessionOnlyWithItsOwnServerAndName) {
  const auto resumed = [&](const char* host, const char* address) {
    return Pair(client, server, host, "main", address).get_reply().client.tls->was_resumed();
  };
  EXPECT_FALSE(resumed("localhost", "one"));
  EXPECT_TRUE(resumed("localhost", "one"));
  EXPECT_TRUE(resumed("localhost", "one"));
  EXPECT_FALSE(resumed("localhost", "two"));
  EXPECT_FALSE(resumed("127.0.0.1", "one"));
  EXPECT_FALSE(Pair(client, server, "127.0.0.2", "main", "one").is_open());
}

TEST_F(TlsTest, WorkersShareSessions) {
  ASSERT_TRUE(Pair(client, server).get_reply().is_open());
  std::vector<std::jthread> workers(4);
  for (std::jthread& worker : workers) {
    worker = std::jthread([&] {
      for (int i = 0; i < 20; ++i) EXPECT_TRUE(Pair(client, server).get_reply().server.tls->was_resumed());
    });
  }
}

TEST(TicketKeys, AreReplacedAndThenForgotten) {
  tls::TicketKeys keys;
  const TimePoint start(1h);
  const tls::TicketKeys::Key first = keys.current(start);
  EXPECT_EQ(keys.current(start + tls::kSessionLifetime - 1s).name, first.name);
  const tls::TicketKeys::Key second = keys.current(start + tls::kSessionLifetime);
  EXPECT_NE(second.cipher, first.cipher);
  EXPECT_EQ(keys.find(first.name, start + 2 * tls::kSessionLifetime - 1s).value().cipher, first.cipher);
  EXPECT_FALSE(keys.find(first.name, start + 2 * tls::kSessionLifetime));
  EXPECT_TRUE(keys.find(second.name, start + 2 * tls::kSessionLifetime));
  EXPECT_FALSE(keys.find({}, start));
}

}  // namespace
}  // namespace culvert::test
