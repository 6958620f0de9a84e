#include <sys/socket.h>

#include "tests/support/certificates.h"
#include "tests/support/harness.h"

namespace culvert::test {
namespace {

// One connection whose two ends the test plays. "splice" first carries enough for culvert to take it for bulk.
class Relay : public testing::TestWithParam<std::string> {
 protected:
  static bool tls() { return GetParam() == "tls"; }
  static End clean_end() { return tls() ? End::close_notify : End::fin; }

  void start(std::string listener = "keepalive: 60s") {
    std::string upstream;
    if (tls()) {
      upstream = "tls: {ca: " + authority_.ca() + "}";
      listener += ", tls: {cert: " + site_.cert + ", key: " + site_.key + "}";
    }
    culvert_.configure(config_with(
        {.servers = {acceptor_.address()}, .upstream = upstream, .listener = listener, .top = "workers: 1"}));
    culvert_.start();
    open(client_, server_);
    if (GetParam() == "splice") carry_both_ways(4 * kMiB);
  }

  void open(Socket& client, Socket& server) {
    client = culvert_.connect();
    if (tls() && !client.connect_tls({.ca = authority_.ca()})) throw std::runtime_error("the client's handshake");
    server = acceptor_.accept();
    if (tls() && !server.accept_tls({site_.cert, site_.key})) throw std::runtime_error("the server's handshake");
  }

  void carry_both_ways(size_t size) {
    in_parallel(2, [&](int direction) {
      const std::string bytes = pattern(size, direction);
      const Background sender([&] { (direction ? client_ : server_).send(bytes); });
      EXPECT_TRUE((direction ? server_ : client_).read(size) == bytes);
    });
  }

  static void expect_whole_stream(Socket& from, Socket& to, size_t size, Duration before_reading = 0s) {
    const Background sender([&] {
      from.send(pattern(size));
      from.finish();
    });
    let_pass(before_reading);
    EXPECT_TRUE(to.read_all() == pattern(size));
    EXPECT_EQ(to.end(), clean_end());
  }

  void expect_reset_to_pass(Socket& from, Socket& to, const std::string& party) {
    const Background sender([&] {
      from.send(pattern(300 * kKiB));
      from.reset();
    });
    EXPECT_TRUE(to.read_all() == pattern(300 * kKiB));
    EXPECT_EQ(to.end(), End::reset);
    EXPECT_EQ(culvert_.close_reason(), "reset");
    EXPECT_EQ(culvert_.access_entry()["closed_by"], party);
  }

  Authority authority_;
  Certificate site_ = authority_.server();
  Acceptor acceptor_;
  Culvert culvert_;
  Socket client_{Descriptor()}, server_{Descriptor()};
};
INSTANTIATE_TEST_SUITE_P(, Relay, testing::Values("plain", "splice", "tls"), name_of_parameter);

TEST_P(Relay, TheServerCanSpeakFirst) {
  start();
  server_.send("220 ready\n");
  EXPECT_EQ(client_.read_line(), "220 ready\n");
}

TEST_P(Relay, CarriesEverySizeBothWaysAtOnce) {
  start();
  for (size_t size = 1; size < 8 * kMiB; size *= 3) carry_both_ways(size);
  carry_both_ways(1);
}

TEST_P(Relay, AClientsHalfCloseLetsTheReplyRunToItsEnd) {
  start();
  expect_whole_stream(client_, server_, 100);
  expect_whole_stream(server_, client_, kMiB);
  Fields entry = culvert_.access_entry();
  const size_t earlier = GetParam() == "splice" ? 4 * kMiB : 0;
  EXPECT_EQ(entry["reason"], "closed");
  EXPECT_EQ(entry["request_bytes"], std::to_string(earlier + 100));
  EXPECT_EQ(entry["reply_bytes"], std::to_string(earlier + kMiB));
}

TEST_P(Relay, AServersHalfCloseLetsTheUploadRunToItsEnd) {
  start();
  expect_whole_stream(server_, client_, 100);
  expect_whole_stream(client_, server_, kMiB);
  EXPECT_EQ(culvert_.close_reason(), "closed");
}

TEST_P(Relay, ALateReaderGetsEveryByteAndThenTheEnd) {
  start();
  expect_whole_stream(client_, server_, 100);
  expect_whole_stream(server_, client_, 24 * kMiB, 500ms);
}

TEST_P(Relay, AHangUpDoesNotEndAStreamThatHasBytesLeft) {
  start();
  client_.finish();
  ASSERT_EQ(server_.wait_end(), clean_end());
  const Background sender([&] {
    server_.send(pattern(3 * kMiB));
    server_.finish();
    server_.close();
  });
  let_pass(500ms);
  EXPECT_TRUE(client_.read_all() == pattern(3 * kMiB));
  EXPECT_EQ(client_.end(), clean_end());
}

TEST_P(Relay, AServersResetFollowsItsBytes) {
  start();
  expect_reset_to_pass(server_, client_, "server");
}

TEST_P(Relay, AClientsResetFollowsItsBytes) {
  start();
  expect_reset_to_pass(client_, server_, "client");
}

TEST_P(Relay, AResetAfterAHalfCloseStillEndsTheOtherDirection) {
  start();
  expect_whole_stream(client_, server_, 100);
  client_.reset();
  EXPECT_EQ(culvert_.close_reason(), "reset");
}

TEST_P(Relay, AReplyIsDeliveredThoughTheServerLeftAnUploadUnread) {
  start();
  client_.fill(pattern(kMiB));
  server_.send(pattern(50000));
  server_.reset();
  EXPECT_TRUE(client_.read(50000) == pattern(50000));
  EXPECT_NE(client_.wait_end(), End::open);
  EXPECT_EQ(culvert_.close_reason(), "reset");
}

TEST_P(Relay, AStalledReaderBlocksItsWriterWithFlatMemoryAndNobodyElse) {
  start();
  const size_t before = culvert_.resident_bytes();
  server_.fill(pattern(kMiB));
  EXPECT_TRUE(!kMemoryIsMeasurable || culvert_.resident_bytes() < before + 4 * kMiB) << culvert_.resident_bytes();
  Socket client{Descriptor()}, server{Descriptor()};
  open(client, server);
  client.send("ping\n");
  EXPECT_EQ(server.read_line(), "ping\n");
  client_.send("the other way\n");
  EXPECT_EQ(server_.read_line(), "the other way\n");
}

TEST_P(Relay, BytesLeftByAConnectionThatWasResetReachNoOther) {
  start();
  server_.fill(pattern(kMiB, 77));
  client_.reset();
  EXPECT_EQ(culvert_.close_reason(), "reset");
  open(client_, server_);
  carry_both_ways(4 * kMiB);
}

TEST_P(Relay, EndedConnectionsLeaveNoDescriptor) {
  start();
  const size_t before = culvert_.open_descriptors();
  for (int round = 0; round < 30; ++round) {
    Socket client{Descriptor()}, server{Descriptor()};
    open(client, server);
    expect_whole_stream(client, server, GetParam() == "splice" ? kMiB : 10);
    if (round % 2) server.reset();
  }
  EXPECT_TRUE(culvert_.settles_at(1));
  EXPECT_LE(culvert_.open_descriptors(), before + 4);  // a few pipes are kept
}

TEST_P(Relay, ASlowReaderIsNotIdleButAStoppedOneIs) {
  start("idle_timeout: 1500ms");
  const Background sender([&] {
    for (const std::string block = pattern(256 * kKiB); server_.send(block);) continue;
  });
  // Over loopback a window opens in steps of 64 KiB or more.
  const size_t step = GetParam() == "splice" ? 256 * kKiB : 32 * kKiB;
  for (int turn = 0; turn < 30; ++turn) {
    ASSERT_EQ(client_.read(step).size(), step);
    let_pass(100ms);
  }
  EXPECT_TRUE(culvert_.access_log().empty());
  EXPECT_EQ(culvert_.close_reason(), "idle_timeout");
  EXPECT_EQ(client_.wait_end(), End::reset) << "a cut stream must not look complete";
}

TEST(Closing, WhatAClientWroteBeforeTheConnectEndedIsDelivered) {
  BusyAcceptor acceptor;
  const Culvert culvert(config_with({.servers = {acceptor.address()}, .upstream = "connect_timeout: 15s"}));
  Socket client = culvert.connect();
  client.send(pattern(10000));
  client.close();
  ASSERT_TRUE(culvert.settles_at(1));
  acceptor.make_room();
  Socket server = acceptor.accept();
  EXPECT_TRUE(server.read_all() == pattern(10000));
  EXPECT_EQ(server.end(), End::fin);
}

TEST(Closing, AClientThatResetsDuringTheConnectLeavesNothingBehind) {
  const BusyAcceptor acceptor;
  const Culvert culvert(config_with({.servers = {acceptor.address()}, .upstream = "connect_timeout: 1h"}));
  Socket client = culvert.connect();
  ASSERT_TRUE(culvert.settles_at(1));
  client.reset();
  EXPECT_EQ(culvert.close_reason(), "reset");
  EXPECT_EQ(culvert.server("pool", acceptor.address())["connections"], "0");
}

TEST(Closing, AnUrgentByteKeepsItsPlaceInBothDirections) {
  Acceptor acceptor;
  const Culvert culvert(config_with({.servers = {acceptor.address()}}));
  Socket client = culvert.connect();
  Socket server = acceptor.accept();
  for (const auto& way : {std::pair(&client, &server), std::pair(&server, &client)}) {
    for (const size_t size : {size_t{0}, size_t{10}, 2 * kMiB, 2 * kMiB}) {
      const Background sender([&] {
        way.first->send(std::string(size, 'x'));
        for (const char* byte : {"!", "?"}) {
          EXPECT_TRUE(eventually([&] { return ::send(way.first->fd(), byte, 1, MSG_OOB) == 1; }));
        }
        way.first->send("after\n");
      });
      EXPECT_EQ(way.second->read(size).size(), size);
      EXPECT_EQ(way.second->read_line(), "!?after\n");
    }
  }
}

}  // namespace
}  // namespace culvert::test
