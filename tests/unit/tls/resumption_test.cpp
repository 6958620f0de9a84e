#include <thread>

#include "core/tls/ticket_keys.h"
#include "tests/support/wait.h"
#include "tests/unit/tls/peers.h"

namespace culvert::test {
namespace {

TEST_P(TlsVersionTest, ResumesAfterAReloadButNotOnAnotherListener) {
  Visit first(server, GetParam());
  first.naming("localhost").exchange();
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
  anonymous.exchange();
  known.showing(ca.client()).exchange();
  EXPECT_TRUE(Visit(requiring(ca, {}), GetParam()).resumes(known));
  EXPECT_FALSE(Visit(requiring(ca, {}), GetParam()).resumes(anonymous));
  EXPECT_FALSE(Visit(requiring(ca, {"other.test"}), GetParam()).resumes(known));
  EXPECT_FALSE(Visit(requiring(Authority(), {}), GetParam()).resumes(known));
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
  ASSERT_TRUE(Pair(brief_client, strict).is_open());
  ASSERT_TRUE(Pair(client, brief_server).is_open());
  EXPECT_TRUE(eventually([&] { return !Pair(brief_client, strict).is_open(); }));
  EXPECT_THAT(Pair(client, brief_server).client.tls->error(), HasSubstr("expired"));
}

TEST_F(TlsTest, ReusesASessionOnlyWithItsOwnServerAndName) {
  const auto resumed = [&](const char* host, const char* address) {
    return Pair(client, server, host, "main", address).client.tls->was_resumed();
  };
  EXPECT_FALSE(resumed("localhost", "one"));
  EXPECT_TRUE(resumed("localhost", "one"));
  EXPECT_TRUE(resumed("localhost", "one"));
  EXPECT_FALSE(resumed("localhost", "two"));
  EXPECT_FALSE(resumed("127.0.0.1", "one"));
  EXPECT_FALSE(Pair(client, server, "127.0.0.2", "main", "one").is_open());
}

TEST_F(TlsTest, WorkersShareSessions) {
  ASSERT_TRUE(Pair(client, server).is_open());
  std::vector<std::jthread> workers(4);
  for (std::jthread& worker : workers) {
    worker = std::jthread([&] {
      for (int i = 0; i < 20; ++i) EXPECT_TRUE(Pair(client, server).server.tls->was_resumed());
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
