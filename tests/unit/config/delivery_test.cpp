// match, retry, queue_timeout and queue, and the routes that cannot be safe.

#include "tests/support/files.h"
#include "tests/unit/config/loading.h"

namespace culvert::config {
namespace {

const std::string kQueued = "queue: {path: u.queue}";

std::string forwarding(const std::string& framing, const std::string& options, const std::string& upstream = "") {
  return with_steps("decode: " + framing + ", forward: {to: u, " + options + "}", upstream);
}

std::string replying(const std::string& framing, const std::string& options, const std::string& replies,
                     const std::string& upstream = "") {
  return with_listener(
      "pipeline: [decode: " + framing + ", forward: {to: u, " + options + "}], reply_pipeline: [" + replies + "]",
      upstream);
}

OutletSpec outlet_in(const std::string& yaml, size_t index = 0) { return route_in(yaml).outlets.at(index); }

TEST(OneWay, IsTheDefaultForSyslogOutsideConnectionMode) {
  for (const char* framing : {"syslog", "syslog_lf", "line, encode: syslog", "syslog, encode: line"}) {
    EXPECT_EQ(outlet_in(forwarding(framing, "mode: spread")).match, Match::none) << framing;
    EXPECT_EQ(outlet_in(forwarding(framing, "mode: multiplex")).match, Match::none) << framing;
    EXPECT_EQ(outlet_in(forwarding(framing, "mode: connection")).match, Match::any) << framing;
  }
  EXPECT_EQ(outlet_in(forwarding("line", "mode: spread")).match, Match::any);
}

TEST(OneWay, SpreadSyslogKeepsItsRepliesIfAsked) {
  EXPECT_TRUE(route_in(forwarding("syslog", "mode: spread, match: any")).replies.decode);
  EXPECT_EQ(outlet_in(replying("syslog", "mode: spread", "decode: line")).match, Match::any);
  EXPECT_EQ(outlet_in(replying("syslog", "mode: spread", "")).match, Match::none);
  EXPECT_THAT(errors(forwarding("syslog", "mode: multiplex, match: any")), says("whose reply"));
}

TEST(OneWay, HasNoReplyPipelineInAnyMode) {
  for (const std::string mode : {"connection", "spread", "multiplex"}) {
    const std::string options = "match: none, mode: " + mode;
    EXPECT_EQ(route_in(forwarding("line, encode: raw", options)).replies, PipelineSpec());
    const std::string yaml = replying("line", options, "decode: line, mirror: {to: u}");
    EXPECT_THAT(load(yaml).warnings, says("never runs"));
    EXPECT_EQ(route_in(yaml).outlets.size(), 1);
  }
  EXPECT_TRUE(outlet_in(with_steps("forward: {to: u, match: none}")).is_one_way());
  EXPECT_THAT(errors(forwarding("line", "mode: spread, match: order")), says("connection or multiplex"));
}

TEST(OneWay, SpreadSharesLinksUnlessEachNamesItsClient) {
  const OutletSpec shared = outlet_in(forwarding("syslog", "mode: spread, connections: 3"));
  EXPECT_FALSE(shared.has_own_links);
  EXPECT_EQ(shared.multiplex.connections, 3);
  EXPECT_TRUE(outlet_in(forwarding("syslog", "mode: spread", "proxy_protocol: v2")).has_own_links);
  EXPECT_THAT(errors(forwarding("syslog", "mode: spread, connections: 3", "proxy_protocol: v2")), says("shared"));
  EXPECT_THAT(errors(forwarding("line", "mode: spread, connections: 3")), says("match: none"));
}

TEST(Retries, OnlyWhatIsIdempotentUnlessTold) {
  const auto retry = [](const std::string& framing, const std::string& options) {
    return outlet_in(forwarding(framing, options)).retry;
  };
  EXPECT_EQ(retry("dns", "mode: multiplex, match: id"), Retry::idempotent);
  EXPECT_EQ(retry("line, encode: modbus", "mode: spread"), Retry::idempotent);
  EXPECT_EQ(retry("dns, encode: line", "mode: spread"), Retry::never);
  EXPECT_EQ(retry("dns", "mode: spread, match: none"), Retry::never);
  EXPECT_EQ(retry("dns", "mode: connection"), Retry::never);
  EXPECT_EQ(retry("dns", "mode: spread, retry: false"), Retry::never);
  EXPECT_EQ(retry("syslog", "mode: spread, retry: true"), Retry::always);
  EXPECT_THAT(errors(forwarding("dns", "retry: true")), says("ends with it"));
}

TEST(QueueTimeout, IsOnlyForMultiplexedRequestsUnlessTold) {
  const auto timeout = [](const std::string& options) { return outlet_in(forwarding("line", options)).queue_timeout; };
  EXPECT_EQ(timeout("mode: multiplex, match: order, reply_timeout: 1s"), 30s);
  EXPECT_EQ(timeout("mode: multiplex, match: order, queue_timeout: off"), kOff);
  EXPECT_EQ(timeout("mode: multiplex, match: none"), kOff);
  EXPECT_EQ(timeout("mode: spread"), kOff);
  EXPECT_EQ(timeout("mode: spread, queue_timeout: 2s"), 2s);
}

TEST(DiskQueue, IsNeitherOpenedNorWatched) {
  const test::TempDir dir;
  const Spec spec = load_text(with_upstream("queue: {path: spool/u.queue}"), dir / "c.yaml");
  EXPECT_EQ(spec.upstreams.at(0)->queue, (QueueSpec{dir / "spool/u.queue", 1024 * kMiB}));
  EXPECT_EQ(spec.files.size(), 1);
  EXPECT_FALSE(std::filesystem::exists(dir / "spool"));
}

TEST(DiskQueue, Faults) {
  EXPECT_THAT(errors(with_upstream("queue: {max_size: 1GiB}")), says(R"("path" is missing)"));
  EXPECT_THAT(errors(with_upstream("queue: {path: /var/lib/}")), says("of a file"));
  EXPECT_THAT(errors(with_upstream("queue: {path: q, max_size: 1KiB}")), says("max_size"));
  EXPECT_THAT(errors(with_upstream(kQueued + ", proxy_protocol: v1")), says("proxy_protocol"));
  EXPECT_THAT(errors(with_upstream(kQueued + "}, v: {servers: [127.0.0.1:3], queue: {path: /conf/./x/../u.queue}")),
              says(R"("u" has the same path)"));
  EXPECT_THAT(errors(forwarding("line", "mode: spread", kQueued)), says("add match: none"));
  EXPECT_THAT(errors(forwarding("syslog", "", kQueued)), says("add match: none"));
  EXPECT_THAT(errors(with_steps("forward: {to: u, match: none}", kQueued)), says("must start with decode"));
  EXPECT_THAT(errors(with_steps("mirror: {to: u}, echo", kQueued)), says("must start with decode"));
}

TEST(DiskQueue, IsFedOverSharedLinks) {
  EXPECT_EQ(outlet_in(forwarding("line", "match: none", kQueued)).mode, Mode::multiplex);
  EXPECT_EQ(outlet_in(forwarding("syslog", "mode: spread", kQueued)).mode, Mode::spread);
  const OutletSpec mirror = outlet_in(
      with_listener("pipeline: [forward: {to: 127.0.0.1:3}], reply_pipeline: [decode: line, mirror: {to: u}]", kQueued),
      1);
  EXPECT_EQ(std::tuple(mirror.mode, mirror.match, mirror.role, mirror.source),
            std::tuple(Mode::multiplex, Match::none, OutletSpec::Role::mirror, Direction::reply));
}

TEST(Safety, ABinaryIdNeedsAFramingThatCarriesAnyBytes) {
  const std::string by_id = "mode: multiplex, match: {id: {offset: 7, bytes: 4}}";
  for (const std::string framing : {"line", "json", "mllp", "syslog", "syslog_lf", "{delimiter: {end: ;}}"}) {
    EXPECT_THAT(errors(forwarding(framing, by_id)), says("delimited"));
    EXPECT_THAT(errors(forwarding("dns, encode: " + framing, by_id)), says("delimited"));
    EXPECT_THAT(errors(replying("dns", by_id, "decode: " + framing)), says("delimited"));
    EXPECT_THAT(errors(forwarding(framing + ", encode: dns", by_id)), IsEmpty());
  }
  EXPECT_THAT(errors(forwarding("protobuf", by_id)), says("varint"));
  EXPECT_THAT(errors(forwarding("{varint: {offset: 11}}", by_id)), IsEmpty());
}

TEST(Safety, RepliesInOrderCannotBeFiltered) {
  for (const std::string filter : {"drop", "keep"}) {
    const std::string replies = "decode: dns, " + filter + ": a";
    EXPECT_THAT(errors(replying("dns", "mode: multiplex, match: order", replies)), says("link.unsolicited"));
    EXPECT_THAT(errors(replying("dns", "mode: multiplex, match: id", replies)), IsEmpty());
  }
}

TEST(Safety, SessionsAreNeitherSplitNorShared) {
  for (const std::string framing : {"mqtt", "smpp"}) {
    EXPECT_THAT(errors(forwarding(framing, "")), IsEmpty());
    EXPECT_THAT(errors(forwarding(framing, "mode: spread")), says("session"));
    EXPECT_THAT(errors(forwarding(framing, "mode: multiplex, match: order")), says("session"));
    EXPECT_THAT(errors(forwarding(framing, "match: none", kQueued)), says("session"));
  }
  EXPECT_THAT(errors(forwarding("kafka", "mode: multiplex, match: order")), says("no reply"));
}

}  // namespace
}  // namespace culvert::config
