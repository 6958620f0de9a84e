#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <boost/endian/conversion.hpp>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>
#include <set>
#include <sstream>
#include <thread>

#include "config/config.h"
#include "core/connection/route.h"
#include "core/pipeline/stages/rate_limiter.h"
#include "core/stream/relay_table.h"
#include "daemon/handover/channel.h"
#include "daemon/handover/version_1.h"
#include "daemon/local_socket.h"

namespace culvert::handover {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

const std::vector<RouteRef>& sample_routes() {
  static const std::vector routes{std::make_shared<const Route>(
      Route{.pipelines = {{Pipeline({}), Pipeline({})}},
            .outlets = {{.traits = {.shares_links = true}}, {.index = 1, .traits = {.shares_links = true}}}})};
  return routes;
}

Descriptor any_descriptor() { return Descriptor(open("/dev/null", O_RDONLY | O_CLOEXEC)); }

const std::shared_ptr<RelayTable>& sample_table() {
  static const auto table = RelayTable::create();
  return table;
}

LinkRecord sample_link() {
  return {.server = "127.0.0.1:7001",
          .channel = {any_descriptor(), std::string(300, '\xff'), InputState::ended, OutputState::ending, 104},
          .frames = {.bytes = "abcde", .sizes = {2, 3}, .keys = {7, UINT64_MAX}, .sent = 1},
          .replies = {.unread = "par", .over = true},
          .retiring = true};
}

// Every field of version 1 has a value here that is not its default. Leave these as they are: the fixture holds them.
Offer sample_offer() {
  const RouteRef route = sample_routes()[0];
  MigrationBatch batch{.worker = 1, .worker_count = 2};
  ConnectionRecord& routed = batch.connections.emplace_back(ConnectionRecord{
      .id = 41,
      .listener = "main",
      .route = route,
      .client = {*IpAddress::parse("192.0.2.7"), 5000},
      .dialled = Endpoint{*IpAddress::parse("2001:db8::1"), 443},
      .started = TimePoint(1s),
      .active = TimePoint(2s),
      .server_ended_first = true,
      .channel = {.socket = any_descriptor(), .unsent = std::string("\0\r\n", 3), .input = InputState::truncated},
      .requests =
          {.unread = "half",
           .state =
               {{.skip_bytes = 9, .scanned = 4, .depth = 2, .within = ScanState::Within::escape, .skip_to_end = true},
                77}},
      .replies = {.frame_age = 5ms},
      .request_traffic = {10, 11},
      .reply_traffic = {12, 13}});
  routed.outlets.emplace_back(OutletRecord{.waiting = {.bytes = "w", .sizes = {1}}}).links.push_back(sample_link());
  LinkRecord& mirror =
      routed.outlets.emplace_back(OutletRecord{.index = 1, .cut_off = true}).links.emplace_back(sample_link());
  mirror.frames = {.bytes = "m", .sizes = {1}};
  batch.connections.push_back({.id = 42,
                               .listener = "main",
                               .handshake = HandshakeRecord{true, TimePoint(4s)},
                               .channel = {.socket = any_descriptor()}});
  batch.shared_links.push_back({.route = route,
                                .link = sample_link(),
                                .requests = {{41, TimePoint(5s), TimePoint(6s), 3, 4, true}},
                                .next_id = 5,
                                .quiet_until = TimePoint(8s)});
  batch.shared_links[0].link.lease = any_descriptor();
  batch.shared_links[0].link.heard = TimePoint(7s);
  batch.queues.push_back({route, 0, {.bytes = "s", .sizes = {1}}});
  return {std::move(batch), TimePoint(10s)};
}

// With the fields that version 2 added.
Offer sample_offer_2() {
  Offer offer = sample_offer();
  ConnectionRecord& routed = offer.batch.connections[0];
  routed.requests.state.hold = {2, 3, TimePoint(11s), true};
  routed.requests.state.held_message = "held";
  routed.requests.state.stages = {"one", ""};
  routed.sequencer = {{{ReplyRun::kStages, 4}, {1, 5}}, {{1, {.bytes = "e", .sizes = {1}}}}};
  offer.batch.shared_links[0].outlet = offer.batch.queues[0].outlet = 1;
  SharedLinkRecord& shared = offer.batch.shared_links[0];
  shared.link.frames.retries = {0, 1};
  shared.link.written = {6, {{1, 1, {.bytes = "r", .sizes = {1}}}}, {.bytes = "u", .sizes = {1}}, 65536, 0};
  shared.link.proven = true;
  shared.requests[0].number = 7;
  shared.requests[0].retry = "again";
  shared.requests[0].original = "as sent";
  shared.requests[0].key = 8;
  shared.requests.push_back({.id = 9, .own = true});
  shared.answered = 6;
  shared.link.own = "ping";
  shared.session = {10, TimePoint(13s), TimePoint(14s), TimePoint(15s),
                    QuestionRecord{QuestionRecord::Topic::check, "pong", TimePoint(16s)}};
  routed.closed_by_step = routed.resets_client = true;
  return offer;
}

Sockets sample_sockets(uint32_t version = kVersion) {
  Sockets sockets{.admin = any_descriptor(), .metrics = any_descriptor()};
  sockets.listeners.push_back(shared_descriptor(any_descriptor()));
  sockets.activated.push_back(shared_descriptor(any_descriptor()));
  sockets.state = {43,
                   {{"pool", {{{"127.0.0.1:7001", {true, true, TimePoint(9s), "refused"}}}, {"db.test:7002"}}}},
                   {{"db.test", {*IpAddress::parse("192.0.2.9")}}},
                   {"/run/main.sock"}};
  if (version == 1) return sockets;
  ServerState& server = sockets.state.upstreams["pool"].servers["127.0.0.1:7001"];
  server.strikes = 3;
  server.ejected_until = TimePoint(12s);
  return sockets;
}

Finish sample_finish(uint32_t version = kVersion) {
  Histogram histogram;
  histogram.add(100);
  Finish finish;
  ListenerCounters& listener = finish.totals.listeners["main"];
  listener.accepted = 1;
  listener.flows[static_cast<size_t>(Direction::reply)] = {
      .bytes = 2, .messages = 3, .bad_frames = 4, .dropped = 5, .mirror_dropped = 6, .sizes = histogram};
  listener.flows[static_cast<size_t>(Direction::reply)].pauses[static_cast<size_t>(Pause::rate)] = 7;
  listener.closed[static_cast<size_t>(CloseReason::bad_frame)] = 8;
  finish.totals.upstreams["pool"] = {{histogram, histogram, 9}, {{"127.0.0.1:7001", {10, 11}}}};
  const std::chrono::system_clock::time_point noon(12h);
  finish.service = {.started = noon,
                    .reloads = 12,
                    .failed_reloads = 13,
                    .upgrades = 14,
                    .failed_upgrades = 15,
                    .last_reload = noon + 1s,
                    .last_reload_error = "bad",
                    .lost_log_lines = 16};
  if (version == 1) return finish;
  finish.totals.upstreams["pool"].counters.lost[static_cast<size_t>(LossReason::dead_peer)] = 17;
  finish.totals.upstreams["pool"].counters.retried = 18;
  FlowCounters& requests = listener.flow(Direction::request);
  requests.answered = 19;
  requests.unset = 20;
  requests.keyless = 21;
  listener.closed[static_cast<size_t>(CloseReason::close_step)] = 22;
  finish.totals.counted = {{"name", "\xff", 23}};
  return finish;
}

constexpr const char* kSampleExcerpt =
    R"({"listeners":{"main":{"idle_timeout":"1m","pipeline":[{"decode":"line"},{"forward":{"to":"pool","mode":"spread"}}]}},)"
    R"("upstreams":{"pool":{"servers":["127.0.0.1:7001"]}}})";

std::array<Message, 12> sample_messages(uint32_t version = kVersion) {
  Offer offer = version == 1 ? sample_offer() : sample_offer_2();
  return {Hello{},
          Loaded{"0.1.0"},
          sample_sockets(version),
          Ready{true},
          Accept{},
          Routes{{kSampleExcerpt}},
          std::move(offer),
          Received{},
          Commit{},
          sample_finish(version),
          Done{2ms},
          Refusal{"no"}};
}

Frame frame_of(const Message& message) {
  return encode(message, [](const RouteRef&) { return 0; });
}

Message message_of(Bytes frame, const std::vector<RouteRef>& routes = sample_routes()) {
  std::vector<Descriptor> descriptors(std::min<size_t>(measure(frame).descriptors, 16));
  std::ranges::generate(descriptors, [] { return copy_of_socket(sample_table()->file().get()); });
  return decode(frame, std::move(descriptors), routes);
}

Message message_of_json(const std::string& json, char version = kVersion) {
  std::string frame = frame_of(Hello{}).bytes.substr(0, kHeaderSize);
  frame[7] = version;
  nlohmann::json::to_cbor(nlohmann::json::parse(json), frame);
  boost::endian::store_big_u32(reinterpret_cast<unsigned char*>(&frame[12]), frame.size() - kHeaderSize);
  return message_of(frame);
}

TEST(HandOverCodec, DecodingUndoesEncoding) {
  for (const Message& message : sample_messages()) {
    const std::string frame = frame_of(message).bytes;
    EXPECT_EQ(frame_of(message_of(frame)).bytes, frame) << name_of(message);
  }
  const MigrationBatch batch = std::get<Offer>(message_of(frame_of(sample_offer()).bytes)).batch;
  const ConnectionRecord& connection = batch.connections.at(0);
  EXPECT_EQ(connection.requests.state, sample_offer().batch.connections[0].requests.state);
  EXPECT_EQ(connection.dialled->to_string(), "[2001:db8::1]:443");
  EXPECT_EQ(connection.channel.unsent, std::string("\0\r\n", 3));
  EXPECT_EQ(connection.outlets.at(0).links.at(0).channel.unsent, std::string(300, '\xff'));
  EXPECT_EQ(connection.route, sample_routes()[0]);
  EXPECT_TRUE(batch.shared_links.at(0).link.lease);

  const Totals totals = std::get<Finish>(message_of(frame_of(sample_finish()).bytes)).totals;
  const ListenerCounters expected = sample_finish().totals.listeners["main"];
  EXPECT_EQ(totals.listeners.at("main").closed, expected.closed);
  EXPECT_EQ(totals.listeners.at("main").flows[1].pauses, expected.flows[1].pauses);
  EXPECT_EQ(totals.listeners.at("main").flows[1].sizes.counts, expected.flows[1].sizes.counts);
}

std::string fixture(const std::string& name) {
  std::ostringstream file;
  file << std::ifstream(CULVERT_SOURCE_DIR "/tests/unit/daemon/" + name, std::ios::binary).rdbuf();
  return file.str();
}

void expect_fixture_holds(const std::string& name, std::span<const Message> messages) {
  const std::string file = fixture(name);
  Bytes rest = file;
  for (const Message& expected : messages) {
    const Bytes frame = rest.substr(0, measure(rest).bytes);
    EXPECT_EQ(frame_of(message_of(frame)).bytes, frame_of(expected).bytes) << name_of(expected);
    rest.remove_prefix(frame.size());
  }
  EXPECT_TRUE(rest.empty());
}

// Each file was written when its version was new, and is never to be made anew.
TEST(HandOverCodec, Version2StillOpens) { expect_fixture_holds("handover-v2.bin", sample_messages()); }

// The fields that version 2 gained for sessions, gateways, starttls and failover.
std::array<Message, 3> protocol_messages() {
  Offer offer = sample_offer_2();
  ConnectionRecord& routed = offer.batch.connections[0];
  routed.requests.state.stray = 1;
  routed.requests.state.history = History::counted;
  routed.close_fault = "bad_frame";
  routed.asked_for_tls = true;
  OutletRecord& outlet = routed.outlets[0];
  outlet.session = "session";
  outlet.last_reply = "-ERR\r\n";
  outlet.heads = {2, 3};
  outlet.client_ended = TimePoint(17s);
  offer.batch.shared_links[0].paused_until = TimePoint(18s);
  offer.batch.shared_links[0].awaits_silence = true;
  Sockets sockets = sample_sockets();
  sockets.state.upstreams["pool"].active = "127.0.0.1:7001";
  Finish finish = sample_finish();
  finish.totals.listeners["main"].flow(Direction::request).stray_bytes = 24;
  return {std::move(sockets), std::move(offer), std::move(finish)};
}

TEST(HandOverCodec, TheProtocolsOfVersion2StillOpen) {
  expect_fixture_holds("handover-v2-protocols.bin", protocol_messages());
}

// The fields that version 2 gained for TLS relays, open connections that follow a reload, servers' limits and figures.
std::array<Message, 5> operations_messages() {
  Offer offer = sample_offer_2();
  ConnectionRecord& routed = offer.batch.connections[0];
  routed.server_name = "site.test";
  routed.channel.relay = {sample_table(), 1};
  routed.requests.heard = TimePoint(19s);
  routed.outlets[0].waiting_since = TimePoint(20s);
  routed.outlets[0].links[0].channel.is_unix = true;
  LinkRecord& shared = offer.batch.shared_links[0].link;
  shared.channel.relay = {sample_table(), 510};
  shared.written.marks = {{1, 2, true}};

  Sockets sockets = sample_sockets();
  sockets.state.services["srv:db.test"] = {{3, "db.test", 7002, 4, {*IpAddress::parse("192.0.2.9")}}};
  ServerState& server = sockets.state.upstreams["pool"].servers["127.0.0.1:7001"];
  server.last_error_at = std::chrono::system_clock::time_point(13h);
  server.returned_at = TimePoint(21s);
  server.places = 5;

  Finish finish = sample_finish();
  ServerTotals& totals = finish.totals.upstreams["pool"].servers["127.0.0.1:7001"];
  totals.messages = 6;
  totals.bytes = 7;
  totals.reply_times = {{5ms, 8}};
  finish.totals.upstreams["pool"].counters.last_lost_at = std::chrono::system_clock::time_point(14h);
  finish.totals.steps["main"] = {{9, {10, 11}}};
  finish.service.old_engines = {{12, "0.2.0"}};
  return {Hello{"0.2.0"}, std::move(sockets), Routes{{kSampleExcerpt}, {"key"}}, std::move(offer), std::move(finish)};
}

TEST(HandOverCodec, TheOperationsOfVersion2StillOpen) {
  expect_fixture_holds("handover-v2-operations.bin", operations_messages());
}

// Its client sent "x\n" twice. The script has seen the first, and a delay holds the message that it emitted.
TEST(HandOverCodec, TheScriptsOfVersion2GoOnWhereTheyWere) {
  const std::string file = fixture("handover-v2-scripts.bin");
  const size_t first = measure(file).bytes;
  const Spec spec = config::load_excerpt(std::get<Routes>(message_of(file.substr(0, first))).excerpts.at(0));
  const RouteSpec& route = spec.listeners.at(0)->fallback.value();
  const Pipeline pipeline(route.requests);
  const auto compiled = std::make_shared<const Route>(Route{.spec = route, .pipelines = {{pipeline, Pipeline({})}}});
  const MigrationBatch batch = std::get<Offer>(message_of(file.substr(first), {compiled})).batch;
  EXPECT_EQ(batch.connections.at(1).close_cause, "no login");

  const FlowRecord& requests = batch.connections.at(0).requests;
  PipelineState state(requests.state);
  EXPECT_EQ(state.next_timer(), TimePoint(30s));
  Workspace workspace;
  RunInput input{.bytes = requests.unread, .now = TimePoint(1s)};
  std::string forwarded;
  std::string answered;
  for (int turn = 0; turn < 4; ++turn, input.now += 1s) {
    const RunResult result = pipeline.run(input, state, workspace);
    input.bytes.remove_prefix(result.consumed);
    forwarded += result.out.wire;
    answered += result.replies.wire;
  }
  EXPECT_EQ(forwarded, "X1\nx!\nX2\nx!\n");
  EXPECT_EQ(answered, "seen\nseen\n");
}

TEST(HandOverCodec, Version1StillOpens) {
  std::array messages = sample_messages(1);
  for (Message& message : messages) {
    if (auto* routes = std::get_if<Routes>(&message)) convert_version_1(*routes);
  }
  expect_fixture_holds("handover-v1.bin", messages);
  EXPECT_EQ(config::load_excerpt(kSampleExcerpt).listeners.at(0)->fallback->outlets.at(0).mode, Mode::spread);
}

Routes routes_of_version(char version, const std::string& excerpt) {
  std::string frame = frame_of(Routes{{excerpt}}).bytes;
  frame[7] = version;
  return std::get<Routes>(message_of(frame));
}

TEST(HandOverCodec, TheExcerptsOfVersion1KeepTheirMeaning) {
  // The long name puts the excerpt in the attachment.
  const auto outlet = [](const std::string& framing, const std::string& options, char version = 1) {
    const std::string excerpt = R"({"listeners":{")" + std::string(250, 'a') + R"(\u00ff":{"pipeline":[{"decode":")" +
                                framing + R"("},{"Forward":{"to":"a:1",)" + options + "}}]}}}";
    return config::load_excerpt(routes_of_version(version, excerpt).excerpts.at(0))
        .listeners.at(0)
        ->fallback->outlets.at(0);
  };
  EXPECT_EQ(outlet("syslog", R"("mode":"Spread")").match, Match::any);
  EXPECT_EQ(outlet("syslog", R"("mode":"Spread")", kVersion).match, Match::none);
  EXPECT_EQ(outlet("dns", R"("mode":"spread")").retry, Retry::never);
  EXPECT_EQ(outlet("dns", R"("mode":"connection")").mode, Mode::connection);
  const OutletSpec by_id =
      outlet("dns", R"("mode":"multiplex","match":{"id":{"offset":"2","bytes":"2"}},"reply_timeout":"2s")");
  EXPECT_EQ(by_id.retry, Retry::never);
  EXPECT_EQ(by_id.queue_timeout, 2s);
  EXPECT_EQ(outlet("line", R"("mode":"multiplex","match":"order","reply_timeout":"off")").queue_timeout, kOff);
  EXPECT_EQ(outlet("line", R"("mode":"multiplex","match":"NONE","reply_timeout":"2s")").queue_timeout, kOff);
  EXPECT_THROW(routes_of_version(1, "{"), Error);
  EXPECT_THROW(routes_of_version(1, std::string(100'000, '[') + std::string(100'000, ']')), Error);
}

// The fixture's list of times is too short for a whole rate limit.
TEST(HandOverCodec, TheRateLimitsOfVersion1BecomeTheirStagesStates) {
  const Message message = message_of_json(R"({"offer": {"parcel": {"worker_count": 1, "connections": [
      {"id": 1, "route": 0, "replies": {"state": {"allowances": [1, 2, 258, 4, 5, 6]}}}]}}})",
                                          1);
  const std::vector<std::string>& stages = std::get<Offer>(message).batch.connections.at(0).replies.state.stages;
  ASSERT_EQ(stages.size(), 2);
  EXPECT_EQ(stages[0], std::string("\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0\2\0\0\0\0\0\0\1\2", 24));
  EXPECT_EQ(RateLimiter(stages[1]).save(), stages[1]);
}

TEST(HandOverCodec, AnswersAreOfVersion1AndAllElseOfTodays) {
  for (const Message& message : sample_messages()) {
    const bool is_answer =
        std::set<std::string_view>{"loaded", "ready", "received", "done", "refusal"}.contains(name_of(message));
    EXPECT_EQ(frame_of(message).bytes.at(7), is_answer ? 1 : kVersion) << name_of(message);
  }
}

TEST(HandOverCodec, CarriesJsonThatStopsAtABackslashOutsideAString) {
  Offer offer = sample_offer();
  PipelineState state;
  Workspace workspace;
  Pipeline({.decode = FramingSpec{ProtocolSpec{"json"}}}).run({"{\\"}, state, workspace);
  const PipelineRecord sent = offer.batch.connections[0].requests.state = state.save();
  EXPECT_EQ(std::get<Offer>(message_of(frame_of(std::move(offer)).bytes)).batch.connections.at(0).requests.state, sent);
}

TEST(HandOverCodec, SkipsAFieldThatItDoesNotKnow) {
  EXPECT_TRUE(std::get<Ready>(message_of_json(R"({"ready": {"later": [1], "keeps_admin": true}})")).keeps_admin);
}

TEST(HandOverCodec, NamesAVersionThatItDoesNotKnow) {
  std::string frame = frame_of(Hello{}).bytes;
  frame[7] = 9;
  EXPECT_THAT([&] { message_of(frame); }, ThrowsMessage<Error>(HasSubstr("version 9")));
}

TEST(HandOverCodec, NamesWhatIsWrong) {
  const auto offer = [](const std::string& connection) {
    return R"({"offer": {"batch": {"worker_count": 1, "connections": [{"id": 1, )" + connection + "}]}}}";
  };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"goodbye": {}})", "unknown message `goodbye`"},
      {R"({"ready": {"keeps_admin": 1}})", "`keeps_admin` is not true or false"},
      {R"({"loaded": {"release": [0, 1]}})", "outside the attachment"},
      {R"({"sockets": {"admin": 0}})", "a descriptor that was not sent"},
      {std::string(100, '[') + std::string(100, ']'), "too deep"},
      {offer(R"("route": 1)"), "a route that was not sent"},
      {offer(R"("route": null)"), "either a route or a handshake"},
      {offer(R"("route": 0, "client": {"port": 65536})"), "`port` is out of range"},
      {offer(R"("route": 0, "channel": {"input": "ajar"})"), "does not know"},
      {offer(R"("route": 0, "outlets": [{"waiting": {"sizes": [1]}}])"), "do not add up"},
      {offer(R"("route": 0, "sequencer": {"early": [{"frames": {"sizes": [1]}}]})"), "do not add up"},
      {offer(R"("route": 0, "outlets": [{"index": 2}])"), "not one of its route's"},
      {offer(R"("route": 0, "requests": {"state": {"hold": {"frame_size": 1}}})"), "not among the unread"},
  };
  for (const auto& entry : cases) {
    EXPECT_THAT([&] { message_of_json(entry.first); }, ThrowsMessage<Error>(HasSubstr(entry.second))) << entry.first;
  }
}

TEST(HandOverCodec, ADamagedFrameDecodesOrThrowsError) {
  const std::string whole = frame_of(sample_offer()).bytes;
  std::mt19937 random(1);
  size_t refused = 0;
  for (size_t at = 0; at < whole.size(); ++at) {
    EXPECT_THROW(message_of(whole.substr(0, at)), Error);
    std::string frame = whole;
    frame[at] = static_cast<char>(random());
    try {
      message_of(frame);
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
}

class HandOverChannel : public testing::Test {
 protected:
  std::array<Descriptor, 2> ends_ = socket_pair(SOCK_STREAM);
  Channel near_{std::move(ends_[0]), 15s};
  Channel far_{std::move(ends_[1]), 15s};
};

TEST_F(HandOverChannel, CarriesMoreThanOneSendCan) {
  Sockets sockets{.state = {.socket_files = {std::string(4 * kMiB, 'x')}}};
  while (sockets.listeners.size() <= kDescriptorsPerSend)
    sockets.listeners.push_back(shared_descriptor(any_descriptor()));
  sockets.metrics = std::move(socket_pair(SOCK_STREAM)[0]);
  const std::jthread sender([&] {
    near_.send(std::move(sockets));
    near_.send(Done{});
  });
  const auto received = far_.expect<Sockets>();
  EXPECT_EQ(received.listeners.size(), kDescriptorsPerSend + 1);
  EXPECT_EQ(received.state.socket_files.at(0).size(), 4 * kMiB);
  struct stat status {};
  fstat(received.metrics.get(), &status);
  EXPECT_TRUE(S_ISSOCK(status.st_mode));
  far_.expect<Done>();
}

TEST_F(HandOverChannel, ARefusalIsReadEvenAfterItsSenderHasGone) {
  far_.send(Hello{});
  near_.send(Refusal{"the cause"});
  near_.close();
  EXPECT_FALSE(far_.send(Commit{}));
  EXPECT_THAT([&] { far_.receive(); }, ThrowsMessage<Error>("the cause"));
  EXPECT_THROW(far_.receive(), Closed);
}

TEST_F(HandOverChannel, GivesUpOnSilenceAndOnAMessageOutOfTurn) {
  far_.set_timeout(1ms);
  EXPECT_THAT([&] { far_.receive(); }, ThrowsMessage<Error>(HasSubstr("did not answer")));
  near_.send(Done{});
  EXPECT_THAT([&] { far_.expect<Ready>(); }, ThrowsMessage<Error>(HasSubstr("`done` out of turn")));
}

}  // namespace
}  // namespace culvert::handover
