#include "core/pipeline/pipeline.h"
#include "core/script/interpreters.h"
#include "tests/support/files.h"
#include "tests/unit/config/loading.h"

namespace culvert::config {
namespace {

// One client of a pipeline whose script is s.lua, with no socket and a clock that only moves when told to.
class ScriptStep : public testing::Test, private StreamOwner, private MessageObserver {
 protected:
  void load(const std::string& lua, const std::string& steps = "script: s.lua", const std::string& decode = "line") {
    const Spec spec = read(lua, steps, decode);
    script::install(spec.scripts);
    if (!pipeline_) pipeline_.emplace(spec.listeners.at(0)->fallback->requests);
  }

  LoadedSpec read(const std::string& lua, const std::string& steps, const std::string& decode = "line") const {
    folder.write("s.lua", lua);
    return load_text(with_steps("decode: " + decode + ", " + steps + ", forward: {to: u}"), folder / "c.yaml");
  }

  std::string fault(const std::string& lua, const std::string& steps = "script: s.lua") const {
    try {
      read(lua, steps);
    } catch (const Error& error) {
      return error.what();
    }
    return "none";
  }

  // These return what has come of it, with a comma after each: a message for the server, <a frame for the client, or
  // what ended a message or the stream.
  std::string feed(Bytes bytes) {
    unread_ += bytes;
    do {
      const RunResult result = pipeline_->run(input(unread_), state, workspace_);
      resume_at_ = result.resume_at;
      take(result);
    } while (resume_at_ == now);
    return std::exchange(events_, {});
  }

  std::string resume() {
    now = resume_at_.value();
    return feed("");
  }

  std::string notify(StreamEvent::Kind kind, std::string_view reason = {}) {
    take(pipeline_->notify({.kind = kind, .reason = reason}, input({}), state, workspace_));
    return std::exchange(events_, {});
  }

  test::TempDir folder;
  TimePoint now = TimePoint() + 1h;
  PipelineState state;

 private:
  RunInput input(Bytes bytes) { return {.bytes = bytes, .now = now, .owner = this, .observer = this}; }
  ClientInfo client() const override { return {7, {*IpAddress::parse("10.1.2.3"), 4711}, "front", "db.test"}; }
  void observe(Bytes /*message*/) override {}

  void trace(const StepEvent& event) override {
    if (event.kind == StepEvent::Kind::forwarded) events_.append(event.message) += ',';
    if (event.kind == StepEvent::Kind::answered) events_.append("<").append(event.frame) += ',';
    if (event.kind == StepEvent::Kind::dropped) events_ += "dropped,";
  }

  void take(const RunResult& result) {
    if (result.end != ClientEnd::none) events_.append("closed: ").append(result.end_cause);
    if (result.bad) events_ += (result.bad->is_script_error ? "error: " : "bad: ") + result.bad->cause;
    unread_.erase(0, result.consumed);
  }

  std::optional<Pipeline> pipeline_;
  Workspace workspace_;
  std::string unread_;
  std::string events_;
  std::optional<TimePoint> resume_at_;
};

std::string handler(const std::string& body) { return "function on_message(message, connection)\n" + body + "\nend\n"; }

const std::string kNumbering = handler(R"(
  connection.state.seen = (connection.state.seen or 0) + 1
  message.bytes = connection.state.seen .. message.bytes)");

TEST_F(ScriptStep, ChangesDropsAnswersAndCloses) {
  load(handler(R"(
    if message.bytes == "ping" then return message:reply("pong") end
    if message.bytes == "noise" then return message:drop() end
    if message.bytes == "quit" then
      connection:send("bye")
      return connection:close("it\nasked")
    end
    message.bytes = message.bytes:upper())"));
  EXPECT_EQ(feed("a\nping\nnoise\nb\nquit\nc\n"), "A,<pong\n,dropped,B,<bye\n,closed: it\\nasked");
}

TEST_F(ScriptStep, EveryHandlerIsOptional) {
  load("");
  EXPECT_EQ(notify(StreamEvent::Kind::open), "");
  EXPECT_EQ(feed("a\n"), "a,");
  EXPECT_EQ(notify(StreamEvent::Kind::close), "");
}

TEST_F(ScriptStep, EmittedMessagesTakeTheLaterStepsFirst) {
  load(handler(R"(for word in message.bytes:gmatch("%a+") do message:emit(word) end)"),
       "script: s.lua, drop: '^b$', replace: {regex: c, with: C}");
  EXPECT_EQ(feed("a b c\nd\n"), "a,dropped,C,a b C,d,d,");
}

TEST_F(ScriptStep, EachStepHasItsOwnStateAndEmitsInOrder) {
  load(handler(R"(
    connection.state.seen = (connection.state.seen or 0) + 1
    message:emit(message.bytes .. "e")
    message.bytes = message.bytes .. connection.state.seen)"),
       "script: s.lua, script: s.lua");
  EXPECT_EQ(feed("m\n"), "mee,me1,m1e,m12,");
}

TEST_F(ScriptStep, SeesAMessageOnceHoweverLongItWaits) {
  load(kNumbering, "delay: 1s, script: s.lua, rate_limit: {messages: 1}");
  std::string events = feed("a\nb\nc\n");
  for (int turn = 0; turn < 10 && !events.ends_with("c,"); ++turn) events += resume();
  EXPECT_EQ(events, "1a,2b,3c,");
}

TEST_F(ScriptStep, WhatWaitsMovesWithItsClient) {
  load(handler(R"(
    connection.state.seen = (connection.state.seen or 0) + 1
    message:set("kind", "first")
    message:emit("x" .. connection.state.seen)
    connection:send("between")
    message:set("kind", "second")
    message.bytes = message.bytes .. "!")"),
       "script: s.lua, delay: 1s, {when: {kind: first}, replace: {regex: x, with: X}}");
  std::string events = feed("x\nx\n");
  for (int turn = 0; turn < 4; ++turn) {
    state = PipelineState(state.save());
    events += resume();
  }
  EXPECT_EQ(events, "X1,<between\n,x!,X2,<between\n,x!,");
}

TEST_F(ScriptStep, ReadsAndSetsFields) {
  load(handler(R"(
    message:set("json.n", message:get("json.n") + 1)
    message:set("json.from", connection:get("client.ip") .. '"' .. connection.id)
    message:set("json.is_new", message:get("json.old") == nil))"));
  EXPECT_EQ(feed("{\"n\":41}\n"), R"({"n":42,"from":"10.1.2.3\"7","is_new":true},)");
}

TEST_F(ScriptStep, ANewFieldLastsForOneMessage) {
  load(handler(R"(if #message.bytes > 1 then message:set("letters", #message.bytes) end)"),
       "script: s.lua, {when: {letters: 3}, drop: true}");
  EXPECT_EQ(feed("abc\na\nab\n"), "dropped,a,ab,");
}

TEST_F(ScriptStep, ATimerFiresOnceAndCanBeMovedOrStopped) {
  load(R"(
    function on_open(connection) connection:after(5) end
    function on_message(message, connection) connection:after(tonumber(message.bytes)) end
    function on_timer(connection) connection:send("late") end)");
  notify(StreamEvent::Kind::open);
  EXPECT_EQ(state.next_timer(), now + 5s);
  feed("0.25\n");
  state = PipelineState(state.save());
  EXPECT_EQ(state.next_timer(), now + 250ms);
  EXPECT_EQ(notify(StreamEvent::Kind::timer), "");
  now += 250ms;
  EXPECT_EQ(notify(StreamEvent::Kind::timer), "<late\n,");
  EXPECT_EQ(state.next_timer(), kNever);
  feed("1\nnever\n");
  EXPECT_EQ(state.next_timer(), kNever);
}

TEST_F(ScriptStep, ATimerClosesBehindTheMessageThatIsHeld) {
  load(R"(
    function on_open(connection) connection:after(1) end
    function on_timer(connection) connection:close("silent") end)",
       "script: s.lua, delay: 5s");
  notify(StreamEvent::Kind::open);
  EXPECT_EQ(feed("a\n"), "");
  now += 1s;
  EXPECT_EQ(notify(StreamEvent::Kind::timer), "");
  EXPECT_EQ(resume(), "a,closed: silent");
}

TEST_F(ScriptStep, OnCloseLearnsTheReason) {
  load("function on_close(connection, reason) error(reason) end");
  EXPECT_EQ(notify(StreamEvent::Kind::close, "idle_timeout"), "error: s.lua:1: idle_timeout");
}

TEST_F(ScriptStep, AReloadKeepsTheStateAndClearsTheGlobals) {
  const auto tagging = [](const std::string& tag) {
    return handler(R"(
      calls = (calls or 0) + 1
      connection.state.seen = (connection.state.seen or 0) + 1
      message.bytes = table.concat({")" +
                   tag + R"(", options.n, calls, connection.state.seen}, " "))");
  };
  load(tagging("old"), "script: {file: s.lua, options: {n: 1}}");
  EXPECT_EQ(feed("\n\n"), "old 1 1 1,old 1 2 2,");
  load(tagging("new"), "script: {file: s.lua, options: {n: 2}}");
  EXPECT_EQ(feed("\n"), "new 2 1 3,");
}

TEST_F(ScriptStep, OptionsKeepTheirTypesAndStayText) {
  load(handler(R"(
    local o = options
    message.bytes = table.concat({math.type(o.n), math.type(o.x), type(o.on), o.code, type(o.quoted), o.list[2], o.text}, " "))"),
       R"(script: {file: s.lua, options: {n: 1, x: 1.5, on: true, code: 007, quoted: "1", list: [a, b],
                                          text: '"..error()--\'}})");
  EXPECT_EQ(feed("\n"), R"(integer float boolean 007 string b "..error()--\,)");
}

TEST_F(ScriptStep, AMistakeIsNamedWithItsLine) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"message.bytes = nil", "s.lua:2: message.bytes must be a string"},
      {"require('json')", "s.lua:2: attempt to call a nil value (global 'require'); a script has no files"},
      {"message.drop()", "s.lua:2: this is a method of message, and is called with a colon"},
      {"message.size = 1", "s.lua:2: message.size cannot be assigned"},
      {"connection:sned('a')", "s.lua:2: there is no connection.sned"},
      {"message:get('jsno.a')", R"(s.lua:2: unknown field "jsno.a")"},
      {"message:set('client.ip', 'a')", "s.lua:2: client.ip cannot be set"},
      {"message:reply('a\\nb')", "s.lua:2: the client's framing cannot carry this message"},
      {"connection:after(1)", "s.lua:2: connection:after needs a global function on_timer"},
      {"connection.state.f = print", "s.lua: connection.state"},
      {"kept = kept or message; kept:drop()", "s.lua:2: this message is not the one in hand"},
      {"while true do message:emit(('x'):rep(1 << 20)) end", "s.lua:2: it "},
  };
  for (const auto& [line, cause] : cases) {
    load(handler(line));
    state = {};
    EXPECT_THAT(feed("a\nb\n"), HasSubstr("error: " + cause));
  }
}

TEST_F(ScriptStep, AFailedCallSendsNothingThatItEmitted) {
  load(handler(R"(message:emit("early") assert(message.bytes == "good"))"));
  EXPECT_EQ(feed("good\nbad\n"), "early,good,error: s.lua:2: assertion failed!");
}

TEST_F(ScriptStep, AMessageCannotGrowPastMaxLength) {
  load(handler("message.bytes = message.bytes:rep(3)"), "script: s.lua", "{line: {max_length: 8}}");
  EXPECT_THAT(feed("ab\nabc\n"), StartsWith("ababab,bad: "));
}

TEST_F(ScriptStep, AFunctionIsAFieldOrAFraming) {
  load(R"(
    function frame_length(bytes) return tonumber(bytes:sub(1, 1)) or false end
    function last(bytes) return bytes:sub(-1) end)",
       "fields: {last: {script: s.lua, call: last}}, {when: {last: x}, drop: true}", "{script: s.lua}");
  EXPECT_EQ(feed("3ab2x4a"), "3ab,dropped,");
  EXPECT_THAT(feed("bc?"), StartsWith("4abc,bad: frame_length returned a boolean"));
}

TEST_F(ScriptStep, LoadingNamesTheFaultsOfAScript) {
  EXPECT_THAT(fault("\nfunction on_message(\n+"), HasSubstr("s.lua:3:"));
  EXPECT_THAT(fault("\nlocal n = options.missing.n"), HasSubstr("s.lua:2:"));
  EXPECT_THAT(fault("", "script: other.lua"), HasSubstr("other.lua"));
  EXPECT_THAT(fault("\xff\xfe-"), HasSubstr("UTF-16"));
  EXPECT_THAT(fault("function device() end", "fields: {d: {script: s.lua, call: devcie}}"),
              HasSubstr(R"(did you mean "device"?)"));
  EXPECT_EQ(fault("\xef\xbb\xbf#!/usr/bin/lua\r\nfunction on_message() end\r\n"), "none");
  EXPECT_THAT(read("function on_mesage() end", "script: s.lua").warnings,
              testing::Contains(HasSubstr(R"(did you mean "on_message"?)")));
  EXPECT_THAT(read("function on_open() end\nlocal function on_message() end", "script: s.lua").warnings,
              ElementsAre(HasSubstr("since it is local")));
  EXPECT_THAT(read(kNumbering, "script: {file: s.lua, options: {strict: off, country: 'no'}}").warnings,
              ElementsAre(HasSubstr(R"("off", which Lua counts as true)")));
}

TEST_F(ScriptStep, AnExcerptCarriesItsScripts) {
  const std::string lua = kNumbering + "-- \xff ${HOME}";
  const Spec spec = read(lua, "script: {file: s.lua, options: {code: '1', n: 1}}");
  const ListenerSpec& listener = *spec.listeners.at(0);
  const std::string text = excerpt(listener.name, listener.connection, *listener.fallback, spec.upstreams);
  folder.write("s.lua", "not Lua");
  const Spec copy = load_excerpt(text);
  EXPECT_EQ(*copy.scripts.at(0).spec->text, lua);
  EXPECT_EQ(copy.scripts.at(0), spec.scripts.at(0));
}

}  // namespace
}  // namespace culvert::config
