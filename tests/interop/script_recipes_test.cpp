// The examples that come with a Lua file, and the definitions for the Lua language server.

#include <gmock/gmock.h>
#include <re2/re2.h>

#include <boost/crc.hpp>
#include <set>

#include "tests/interop/peers.h"

namespace culvert::test {
namespace {

using testing::EndsWith;
using testing::MatchesRegex;

// As Example, with the recipe's script beside its configuration.
struct ScriptRecipe : Culvert {
  ScriptRecipe(const std::string& file, const std::string& script, Fields variables) {
    const std::string config = read_file(kExamplesDir + file);
    re2::StringPiece rest(config);
    for (std::string name; RE2::FindAndConsume(&rest, R"(\$\{(\w+):-127\.)", &name);) {
      variables.try_emplace(name, free_address());
    }
    Command wrapper{"env"};
    for (const auto& [name, value] : variables) wrapper.push_back(name + "=" + value);
    dir().write(script, read_file(kExamplesDir + script));
    configure(config, variables);
    start({.wrapper = wrapper});
  }
};

// The script's name has a call to itself, which is what Examples.EachIsRunByATestInThisFolder looks for.
std::string with_script(const char* file) { return file; }

std::string read_prefixed(Socket& socket, size_t length_bytes) {
  size_t length = 0;
  for (const unsigned char byte : socket.read(length_bytes)) length = length << 8 | byte;
  return socket.read(length);
}

// The device gateway.

ScriptRecipe device_gateway(Fields variables) {
  return ScriptRecipe("device-gateway.yaml", with_script("device-gateway.lua"), std::move(variables));
}

TEST(DeviceGateway, ADeviceKeepsToItsServerUntilThatStops) {
  std::optional<Server> one(std::in_place, answer_as("one"));
  const Server two(answer_as("two"));
  const auto culvert = device_gateway({{"DEVICE_SERVER_1", one->address()}, {"DEVICE_SERVER_2", two.address()}});
  const auto server_of = [&](const std::string& login, const std::string& from) {
    Socket device = culvert.connect("DEVICE_LISTEN", from);
    std::string name = device.ask(login).substr(0, 3);
    EXPECT_EQ(device.ask("PING\r\n"), "PONG\r\n");
    EXPECT_EQ(device.ask("21.5\n"), name + " 21.5\n");
    return name;
  };
  Fields login_for;
  for (int number = 0; number < 32; ++number) {
    const std::string login = "LOGIN meter-" + std::to_string(number);
    const std::string name = server_of(login + " secret\n", "127.0.0.1");
    EXPECT_EQ(server_of(login + " changed\n", "127.0.0.2"), name);
    login_for[name] = login + " secret\n";
  }
  ASSERT_EQ(login_for.size(), 2);

  Socket device = culvert.connect("DEVICE_LISTEN");
  EXPECT_EQ(device.ask(login_for["one"]), "one " + login_for["one"]);
  one.reset();
  EXPECT_NE(device.wait_end(), End::open);
  EXPECT_EQ(server_of(login_for["one"], "127.0.0.1"), "two");
}

TEST(DeviceGateway, NothingReachesAServerWithoutAPlainLogin) {
  Acceptor server;
  const auto culvert = device_gateway({{"DEVICE_SERVER_1", server.address()}});
  const std::vector<std::string> lines{"PING",
                                       "",
                                       "LOGIN meter",
                                       "LOGIN ../meter secret",
                                       "LOGIN a';-- secret",
                                       "LOGIN a secret\rLOGIN",
                                       "LOGIN " + std::string(65, 'a') + " secret"};
  for (size_t index = 0; index < lines.size(); ++index) {
    Socket device = culvert.connect("DEVICE_LISTEN");
    device.send(lines[index] + "\nLOGIN meter secret\n");
    EXPECT_EQ(device.read_all(), "") << lines[index];
    device.close();
    EXPECT_CONTAINS(culvert.access_entry(index)["detail"], "bad login");
  }
  EXPECT_FALSE(server.try_accept(0s));
}

TEST(DeviceGateway, ALoginLastsThroughAReloadAndAnUpgradeAndCannotBeRepeated) {
  Acceptor acceptor;
  const auto culvert = device_gateway({{"DEVICE_SERVER_1", acceptor.address()}});
  Socket device = culvert.connect("DEVICE_LISTEN");
  device.send("LOGIN meter secret\n");
  Socket server = acceptor.accept();
  EXPECT_EQ(server.read_line(), "LOGIN meter secret\n");
  culvert.must({"reload"});
  EXPECT_EQ(device.ask("PING\n"), "PONG\n");
  upgrade_fully(culvert);
  EXPECT_EQ(device.ask("PING\n"), "PONG\n");
  device.send("21.5\nLOGIN other secret\n22\n");
  EXPECT_EQ(server.read_all(), "21.5\n");
  server.close();
  device.close();
  EXPECT_CONTAINS(culvert.access_entry()["detail"], "second login from meter");
}

TEST(DeviceGateway, TheSilentAreClosed) {
  const Server server(echo);
  const auto culvert = device_gateway(
      {{"DEVICE_SERVER_1", server.address()}, {"DEVICE_LOGIN_SECONDS", "0.5"}, {"DEVICE_SILENT_SECONDS", "0.8"}});
  Socket lively = culvert.connect("DEVICE_LISTEN");
  EXPECT_EQ(lively.ask("LOGIN lively secret\n"), "LOGIN lively secret\n");
  Socket silent = culvert.connect("DEVICE_LISTEN");
  silent.send("LOGIN silent secret\n");
  Socket stranger = culvert.connect("DEVICE_LISTEN");
  stranger.send("LOGIN unfinished");
  EXPECT_TRUE(eventually([&] {
    return lively.ask("PING\n") != "PONG\n" || (!stranger.quiet(0s) && server.accepted() == 2 && server.open() == 1);
  }));
  EXPECT_EQ(lively.ask("PING\n"), "PONG\n");
  EXPECT_EQ(silent.wait_end(), End::fin);
  silent.close();
  stranger.close();
  EXPECT_TRUE(culvert.logs("silent fell silent"));
  EXPECT_TRUE(culvert.logs("no login"));
}

TEST(DeviceGateway, ADeviceThatWaitsForItsServerIsNotSilent) {
  Acceptor acceptor;
  const auto culvert = device_gateway({{"DEVICE_SERVER_1", acceptor.address()}, {"DEVICE_SILENT_SECONDS", "0.3"}});
  Socket device = culvert.connect("DEVICE_LISTEN");
  const std::string login = "LOGIN meter secret\n";
  const std::string line = std::string(32 * kKiB - 1, 'x') + "\n";
  device.send(login);
  const size_t whole_lines = device.fill(line) / line.size();
  let_pass(400ms);
  const size_t size = login.size() + whole_lines * line.size();
  EXPECT_EQ(acceptor.accept().read(size).size(), size);
}

// The RPC gateway.

enum class RpcKind : uint8_t { call, result, error, ping, pong };

ScriptRecipe rpc_gateway(Fields variables = {}) {
  return ScriptRecipe("rpc-gateway.yaml", with_script("rpc-gateway.lua"), std::move(variables));
}

std::string rpc_frame(const std::string& id, RpcKind kind, const std::string& rest = "") {
  return prefixed(id + static_cast<char>(kind) + rest, 4);
}

TEST(RpcGateway, NettyClientsReachTheNettyServersOfEachService) {
  std::string jars;
  for (const std::string jar :
       {"netty-common", "netty-buffer", "netty-transport", "netty-codec", "netty-resolver", "jctools-core"}) {
    jars += "/usr/share/java/" + jar + ".jar:";
  }
  const auto culvert = rpc_gateway();
  Command java{"java", "-XX:TieredStopAtLevel=1", "-cp", jars, kInteropDir + "RpcPeers.java"};
  for (const char* name : {"RPC_LISTEN", "RPC_ORDERS_1", "RPC_ORDERS_2", "RPC_USERS"}) {
    java.push_back(port_of(culvert.address(name)));
  }
  EXPECT_EQ(output_of(java), "400 of 400 right\n");
}

TEST(RpcGateway, WhatIsNoCallOfAKnownServiceIsAnsweredAtTheGateway) {
  const auto culvert = rpc_gateway();
  Socket client = culvert.connect("RPC_LISTEN");
  const std::string id("%{\0\xff\"\\\r\n", 8);
  const auto ask = [&](RpcKind kind, const std::string& rest) {
    client.send(rpc_frame(id, kind, rest));
    return prefixed(read_prefixed(client, 4), 4);
  };
  EXPECT_EQ(ask(RpcKind::ping, ""), rpc_frame(id, RpcKind::pong));
  EXPECT_EQ(ask(RpcKind::call, prefixed("") + "shop.Users"), rpc_frame(id, RpcKind::error, "no such service"));
  const std::string refusal = rpc_frame(id, RpcKind::error, "not a call");
  EXPECT_EQ(ask(RpcKind::call, ""), refusal);
  EXPECT_EQ(ask(RpcKind::call, big_endian(11, 2) + "shop.Users"), refusal);
  EXPECT_EQ(ask(RpcKind::result, prefixed("shop.Users")), refusal);
  client.send(prefixed(id, 4));
  EXPECT_EQ(client.read_all(), "");
  client.close();
  EXPECT_CONTAINS(culvert.access_entry()["detail"], "no id and kind");
}

TEST(RpcGateway, AQuietServerIsPingedAndAClientOutlastsItsRestart) {
  Acceptor acceptor;
  const auto culvert = rpc_gateway({{"RPC_USERS", acceptor.address()}, {"RPC_PING_EVERY", "100ms"}});
  Socket client = culvert.connect("RPC_LISTEN");
  const std::string zero(8, '\0');  // the id of culvert's own pings
  for (int life = 0; life < 2; ++life) {
    client.send(rpc_frame(zero, RpcKind::call, prefixed("shop.Users")));
    Socket server = acceptor.accept();
    server.send(rpc_frame(read_prefixed(server, 4).substr(0, 8), RpcKind::result, "done"));
    EXPECT_EQ(prefixed(read_prefixed(client, 4), 4), rpc_frame(zero, RpcKind::result, "done"));
    for (int ping = 0; ping < 2; ++ping) {
      EXPECT_EQ(prefixed(read_prefixed(server, 4), 4), rpc_frame(zero, RpcKind::ping));
      server.send(rpc_frame(zero, RpcKind::pong));
    }
    server.finish();
    EXPECT_NE(server.wait_end(), End::open);
  }
}

// The ISO 8583 switch.

using IsoFields = std::map<int, std::string>;  // as they are written, with any length in front

ScriptRecipe iso_switch(Fields variables = {}) {
  return ScriptRecipe("iso8583-switch.yaml", with_script("iso8583-switch.lua"), std::move(variables));
}

std::string iso_message(const std::string& type, const IsoFields& fields) {
  std::array<int, 32> digits{};
  std::string body;
  for (const auto& [number, value] : fields) {
    digits.at((number - 1) / 4) |= 8 >> (number - 1) % 4;
    body += value;
  }
  const bool has_secondary = fields.rbegin()->first > 64;
  if (has_secondary) digits[0] |= 8;
  std::string message = type;
  for (int index = 0; index < (has_secondary ? 32 : 16); ++index) message += "0123456789ABCDEF"[digits.at(index)];
  return message + body;
}

IsoFields iso_with(IsoFields fields, IsoFields more) {
  more.merge(fields);
  return more;
}

const IsoFields kIsoSale{{3, "000000"}, {4, "000000001250"}, {11, "000042"}, {41, "TILL0001"}};
const IsoFields kIsoCardOfA{{2, "164111111111111111"}};

// Expects culvert's own 0800 with this code in field 70, and answers with `result` in field 39.
void answer_0800(Socket& host, const std::string& code, const std::string& result = "00") {
  const std::string request = read_prefixed(host, 2);
  ASSERT_THAT(request, MatchesRegex("080082200000000000000400000000000000[01][0-9][0-3][0-9]{13}" + code));
  host.send(prefixed(
      iso_message("0810", {{7, request.substr(36, 10)}, {11, request.substr(46, 6)}, {39, result}, {70, code}})));
}

Socket signed_on(Acceptor& acceptor) {
  Socket host = acceptor.accept();
  answer_0800(host, "001");
  return host;
}

TEST(Iso8583Switch, RepliesFindTheirRequestsByTerminalAndStanInAnyOrder) {
  Acceptor acceptor;
  const auto culvert = iso_switch({{"SWITCH_HOST_A", acceptor.address()}});
  Socket first = culvert.connect("SWITCH_LISTEN");
  Socket second = culvert.connect("SWITCH_LISTEN");
  struct Exchange {
    Socket& terminal;
    std::string type;
    IsoFields fields;
  };
  const std::vector<Exchange> exchanges{
      {first, "02", kIsoSale},
      {second, "02",
       iso_with(kIsoSale, {{41, "TILL0002"}, {48, "003abc"}, {102, "041234"}, {128, "0123456789ABCDEF"}})},
      {first, "02", iso_with(kIsoSale, {{11, "000043"}, {32, "06123456"}, {64, "0123456789ABCDEF"}})},
      {first, "04", iso_with(kIsoSale, {{90, std::string(42, '0')}})},
  };
  std::optional<Socket> host;
  for (const auto& [terminal, type, fields] : exchanges) {
    const std::string request = iso_message(type + "00", iso_with(fields, kIsoCardOfA));
    terminal.send(prefixed(request));
    if (!host) host = signed_on(acceptor);
    EXPECT_EQ(read_prefixed(*host, 2), request);
  }
  // Neither a request of the host's nor a broken message is taken for a reply.
  host->send(prefixed(iso_message("0220", kIsoSale)) + prefixed("0210") + prefixed("0210FFFFFFFFFFFFFFFFjunk"));
  for (const size_t index : {1, 3, 2, 0}) {
    const auto& [terminal, type, fields] = exchanges[index];
    const std::string reply = iso_message(type + "10", iso_with(fields, {{38, "OK1234"}, {39, "00"}}));
    host->send(prefixed(reply));
    EXPECT_EQ(read_prefixed(terminal, 2), reply);
  }
}

TEST(Iso8583Switch, TheBinPicksTheHostAndTheRestIsAnsweredAtTheSwitch) {
  Acceptor acceptor;
  const auto culvert = iso_switch({{"SWITCH_HOST_B", acceptor.address()}});
  Socket terminal = culvert.connect("SWITCH_LISTEN");
  const auto ask = [&](const std::string& type, const IsoFields& fields) {
    terminal.send(prefixed(iso_message(type, fields)));
    return read_prefixed(terminal, 2);
  };
  const IsoFields no_route = iso_with(kIsoSale, {{39, "92"}});
  EXPECT_EQ(ask("0200", iso_with(kIsoSale, {{2, "15378282246310005"}})), iso_message("0210", no_route));
  EXPECT_EQ(ask("0421", kIsoSale), iso_message("0430", no_route));
  EXPECT_EQ(ask("0100", iso_with(kIsoCardOfA, {{11, "000001"}})), iso_message("0110", {{11, "000001"}, {39, "30"}}));
  EXPECT_EQ(ask("0800", {{11, "000002"}, {70, "301"}}), iso_message("0810", {{11, "000002"}, {39, "00"}, {70, "301"}}));

  const std::string swiped = iso_message("0200", iso_with(kIsoSale, {{35, "245555555555554444=3012101"}}));
  terminal.send(prefixed(swiped));
  Socket host = signed_on(acceptor);
  EXPECT_EQ(read_prefixed(host, 2), swiped);
}

TEST(Iso8583Switch, ABrokenRequestClosesItsTerminalAndReachesNoHost) {
  Acceptor host;
  const auto culvert = iso_switch({{"SWITCH_HOST_A", host.address()}});
  const IsoFields sale = iso_with(kIsoSale, kIsoCardOfA);
  const std::string good = iso_message("0200", sale);
  const std::vector<std::string> requests{"",
                                          "0200",
                                          "0200-000000000000001",
                                          "02008000000000000000not a hex bitmap",
                                          good + "x",
                                          good.substr(0, good.size() - 1),
                                          iso_message("0210", sale),
                                          iso_message("0200", iso_with(sale, {{48, "-01"}})),
                                          iso_message("0200", iso_with(sale, {{65, "0"}})),
                                          iso_message("0200", iso_with(sale, {{127, "999"}}))};
  for (size_t index = 0; index < requests.size(); ++index) {
    Socket terminal = culvert.connect("SWITCH_LISTEN");
    terminal.send(prefixed(requests[index]));
    EXPECT_EQ(terminal.read_all(), "") << requests[index];
    terminal.close();
    EXPECT_CONTAINS(culvert.access_entry(index)["detail"], "not an ISO 8583 request");
  }
  EXPECT_FALSE(host.try_accept(0s));
}

TEST(Iso8583Switch, EachConnectionToAHostIsSignedOnAndTestedBothWays) {
  Acceptor acceptor;
  const auto culvert = iso_switch({{"SWITCH_HOST_A", acceptor.address()}, {"SWITCH_ECHO_EVERY", "100ms"}});
  Socket terminal = culvert.connect("SWITCH_LISTEN");
  const std::string request = iso_message("0200", iso_with(kIsoSale, kIsoCardOfA));
  const std::string reply = iso_message("0210", iso_with(kIsoSale, {{39, "00"}}));
  for (int life = 0; life < 2; ++life) {
    terminal.send(prefixed(request));
    Socket host = signed_on(acceptor);
    EXPECT_EQ(read_prefixed(host, 2), request);
    // No other echo test is sent while this one has no answer, so the order of what follows is certain.
    const std::string echo_test = read_prefixed(host, 2);
    EXPECT_THAT(echo_test, EndsWith("999999301"));
    for (const auto& [code, result] : Fields{{"301", "00"}, {"101", "40"}}) {
      const IsoFields fields{{7, "0104120000"}, {11, "000042"}, {41, "TILL0001"}, {70, code}};
      host.send(prefixed(iso_message("0800", fields)));
      EXPECT_EQ(read_prefixed(host, 2), iso_message("0810", iso_with(fields, {{39, result}})));
    }
    host.send(prefixed(reply) + prefixed(iso_message("0810", {{11, "999999"}, {39, "00"}, {70, "301"}})));
    EXPECT_EQ(read_prefixed(terminal, 2), reply);
    answer_0800(host, "301");
    host.finish();
    EXPECT_NE(host.wait_end(), End::open);
  }
}

TEST(Iso8583Switch, AHostThatRefusesTheSignOnGetsNoRequest) {
  Acceptor acceptor;
  const auto culvert = iso_switch({{"SWITCH_HOST_A", acceptor.address()}});
  Socket terminal = culvert.connect("SWITCH_LISTEN");
  terminal.send(prefixed(iso_message("0200", iso_with(kIsoSale, kIsoCardOfA))));
  Socket host = acceptor.accept();
  answer_0800(host, "001", "91");
  host.finish();
  EXPECT_EQ(host.read_all(), "");
  EXPECT_TRUE(culvert.logs("link.open"));
}

// The tracker.

ScriptRecipe tracker_gateway(const Acceptor& collector) {
  return ScriptRecipe("tracker.yaml", with_script("tracker.lua"), {{"TRACKER_COLLECTOR_1", collector.address()}});
}

std::string gt06_bytes(const std::string& hex) {
  std::string bytes;
  for (size_t at = 0; at < hex.size(); at += 2) bytes += static_cast<char>(std::stoi(hex.substr(at, 2), nullptr, 16));
  return bytes;
}

// Its serial is 9.
std::string gt06_packet(char type, const std::string& content, size_t length_bytes = 1) {
  const std::string checked = big_endian(content.size() + 5, length_bytes) + type + content + big_endian(9, 2);
  const auto crc = boost::crc<16, 0x1021, 0xffff, 0xffff, true, true>(checked.data(), checked.size());
  return (length_bytes == 1 ? "xx" : "yy") + checked + big_endian(crc, 2) + "\r\n";
}

// These, and the other packets with a CRC written out, are examples in the maker's description of the protocol.
const std::string kGt06Login = gt06_bytes("78780D01012345678901234500018CDD0D0A");
const std::string kGt06LoginAnswer = gt06_bytes("787805010001D9DC0D0A");
const std::string kGt06Location =
    gt06_bytes("78781F120B081D112E10CF027AC7EB0C46584900148F01CC00287D001FB8000380810D0A");

TEST(Tracker, PacketsAreAcknowledgedAndBecomeJsonLines) {
  Acceptor acceptor;
  const auto culvert = tracker_gateway(acceptor);
  Socket tracker = culvert.connect("TRACKER_LISTEN");
  tracker.trickle(kGt06Login);
  EXPECT_EQ(tracker.read(10), kGt06LoginAnswer);
  std::string damaged = kGt06Location;
  damaged[12] ^= 1;
  tracker.send(damaged + kGt06Location + gt06_bytes("78780A134401040001000508450D0A") +
               gt06_bytes("787825160B0B0F0E241DCF027AC8870C4657E60014020901CC00287D001F726506040101003656A40D0A") +
               gt06_packet(0x12, gt06_bytes("1B0104000000C003A2C9400791DDC050094C")) + gt06_packet(0x12, "cut") +
               gt06_packet(0x21, std::string(300, '\0'), 2));
  tracker.finish();
  EXPECT_EQ(tracker.read_all(), gt06_bytes("787805130005AFD50D0A78780516003695700D0A"));

  Socket collector = acceptor.accept();
  const std::string start = R"({"imei":"123456789012345",)";
  EXPECT_EQ(collector.read_line(), start + R"("type":1,"serial":1,"content":"ASNFZ4kBI0U="})" + "\n");
  EXPECT_EQ(collector.read_line(), start + R"("type":18,"serial":3,"time":"2011-08-29T17:46:16","fix":true,)" +
                                       R"("lat":23.111668,"lon":114.409285,"kmh":0,"course":143,)" +
                                       R"("content":"CwgdES4QzwJ6x+sMRlhJABSPAcwAKH0AH7g="})" + "\n");
  EXPECT_CONTAINS(collector.read_line(), R"("type":19,"serial":5,"content":"RAEEAAE="})");
  EXPECT_CONTAINS(collector.read_line(), R"("type":22,"serial":54,"time":"2011-11-15T14:36:29","fix":true,)");
  EXPECT_CONTAINS(collector.read_line(), R"("fix":false,"lat":-33.888889,"lon":-70.555556,"kmh":80,"course":332,)");
  EXPECT_CONTAINS(collector.read_line(), R"("type":18,"serial":9,"content":"Y3V0"})");
  EXPECT_CONTAINS(collector.read_line(), R"("type":33,"serial":9,"content":")" + std::string(400, 'A') + "\"}");
}

TEST(Tracker, WhatIsNotGt06OrHasNoLoginIsClosed) {
  Acceptor collector;
  const auto culvert = tracker_gateway(collector);
  const std::vector<std::pair<std::string, std::string>> causes{
      {"GET / HTTP/1.1\r\n", "starts with 78 78"},
      {gt06_bytes("78780401000000000D0A"), "leaves no room"},
      {gt06_bytes("7979FFFF"), "max_length"},
      {kGt06Login.substr(0, 16) + "xx", "does not end"},
      {kGt06Location, "no valid login"},
      {gt06_packet(1, "short"), "no valid login"},
      {gt06_packet(1, gt06_bytes("01234567890123FF")), "no valid login"},
  };
  for (size_t index = 0; index < causes.size(); ++index) {
    Socket tracker = culvert.connect("TRACKER_LISTEN");
    tracker.send(causes[index].first);
    EXPECT_EQ(tracker.read_all(), "");
    tracker.close();
    EXPECT_CONTAINS(culvert.access_entry(index)["detail"], causes[index].second);
  }
  EXPECT_FALSE(collector.try_accept(0s));
}

// The definitions.

std::set<std::string> captures_in(const std::string& text, const std::string& pattern) {
  std::set<std::string> names;
  re2::StringPiece rest(text);
  const RE2 regex(pattern);
  for (std::string name; RE2::FindAndConsume(&rest, regex, &name);) names.insert(name);
  EXPECT_FALSE(names.empty()) << pattern;
  return names;
}

// From the first `start` to the next `end`.
std::string passage_of(const std::string& file, const std::string& start, const std::string& end) {
  const std::string text = read_file(CULVERT_SOURCE_DIR "/" + file);
  const size_t at = text.find(start);
  return at == std::string::npos ? "" : text.substr(at, text.find(end, at) - at);
}

// A script cannot list the members of a message or a connection, so those are read from the source.
TEST(LuaDefinitions, NameJustWhatTheProductHas) {
  const std::string file = "config/culvert.d.lua";
  const std::string objects = "core/pipeline/script/objects.cpp";
  const std::string declared = R"((?m)^(?:---@field |function \w+:)(\w+))";
  const std::string member = R"re(Member\{"(\w+)")re";
  EXPECT_EQ(captures_in(passage_of(file, "@class culvert.Message", "@class culvert.Connection"), declared),
            captures_in(passage_of(objects, "kMessageMembers{", ";"), member));
  EXPECT_EQ(captures_in(passage_of(file, "@class culvert.Connection", "\nculvert = "), declared),
            captures_in(passage_of(objects, "kConnectionMembers{", ";"), member));

  const std::string definitions = read_file(CULVERT_SOURCE_DIR "/" + file);
  EXPECT_EQ(captures_in(definitions, R"((?m)^function (on_\w+))"),
            captures_in(passage_of("core/pipeline/script/step.h", "kHandlerNames", ";"), R"re("(\w+)")re"));

  const TempDir dir;
  dir.write("list.lua", "function on_message(message) for name in pairs(culvert) do message:reply(name) end end");
  const std::string config = dir.write(
      "culvert.yaml", "listeners: {main: {listen: 127.0.0.1:1, pipeline: [decode: line, script: list.lua, echo]}}");
  const Result listed = run_culvert({"try", "--config", config, "main", "--to", "client"}, "\n");
  EXPECT_EQ(captures_in(definitions, R"((?m)^function culvert\.(\w+))"), captures_in(listed.out, R"((\w+)\n)"))
      << listed.err;
}

}  // namespace
}  // namespace culvert::test
