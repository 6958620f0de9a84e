#include "tests/interop/syslog_peers.h"

namespace culvert::test {
namespace {

TEST(Syslog, LoggerInBothFormsIsSpreadOverThreeRsyslogsThoughOneStops) {
  Syslogd a(SyslogProgram::rsyslog), b(SyslogProgram::rsyslog), c(SyslogProgram::rsyslog);
  const Example culvert("syslog-fanout.yaml",
                        {{"COLLECTOR_1", a.address()}, {"COLLECTOR_2", b.address()}, {"COLLECTOR_3", c.address()}});
  Command logger{"logger", "--tcp", "--server", "127.0.0.1", "--port", port_of(culvert.address("SYSLOG_LISTEN"))};
  Process by_line(logger, {.open_input = true});
  logger.emplace_back("--octet-count");
  logger.emplace_back("--prio-prefix");
  Process counted(logger, {.open_input = true});

  std::string expected;
  const auto log_a_batch = [&](const std::string& batch) {
    counted.write("<15>a debug message\n");
    for (int number = 0; number < 150; ++number) {
      const std::string text = batch + std::to_string(number);
      by_line.write(text + " password=hunter2\n");
      counted.write("<14>" + text + " card 4111111111111234\n");
      expected += text + " password=***\n" + text + " card ************1234\n";
    }
    const auto stored = [&] { return sorted_lines(a.messages() + b.messages() + c.messages()); };
    ASSERT_TRUE(eventually([&] { return stored().size() >= lines_of(expected).size(); })) << stored().size();
    EXPECT_EQ(stored(), sorted_lines(expected));
  };

  log_a_batch("early");
  for (const Syslogd* collector : {&a, &b, &c}) EXPECT_NEAR(lines_of(collector->messages()).size(), 100, 10);
  b.stop();
  ASSERT_TRUE(eventually([&] { return culvert.server("collectors", b.address())["connections"] == "0"; }));
  log_a_batch("late");
  EXPECT_TRUE(culvert.access_log().empty()) << "both loggers stayed connected";
}

TEST(Syslog, PythonsHandlerReachesRsyslogThoughALineStartsWithANumber) {
  Syslogd collector(SyslogProgram::rsyslog);
  const Culvert culvert(config_with(
      {.servers = {collector.address()}, .pipeline = "[decode: syslog, forward: {to: pool, mode: spread}]"}));
  output_of({"python3", "-c", R"(
import logging.handlers, socket, sys
log = logging.Logger("app")
log.addHandler(logging.handlers.SysLogHandler(("127.0.0.1", int(sys.argv[1])), socktype=socket.SOCK_STREAM))
for text in ("app: one\n250000 rows copied", "app: two"): log.error(text)
)",
             port_of(culvert.address())});
  ASSERT_TRUE(eventually([&] { return contains(collector.messages(), "two"); })) << collector.messages();
  EXPECT_EQ(lines_of(collector.messages()).size(), 3);
}

TEST(Syslog, TheRecipeMasksSecretsAndCardsAndNothingElse) {
  // In each, what stands between backquotes is to become ***.
  const std::vector<std::string> texts{
      R"(accessToken=`a1` db_password=`p&s;s,1`, X-Api-Key: `k` Server=s;Pwd=`p`;Database=d (secret=`s`))",
      R"(GET /?token=`t`&client_secret=`s`&user=7 Authorization: `Bearer a.b` redis://u:`p@ss`@host:1/0 --password `p`)",
      R"([id@1 token="`a \"b`"] {'passwd': '`c d`'} {"Password" : "`e`","authorization":["`f`"],"u":"/?token=`t`"})",
      R"({"m":"{\"secret\":\"`a\\\"b`\"}","credentials":{"pass":"`c`"},"token":null,"m":"bad password:","n":1})",
      "bob : PWD=/home/bob ; pam_unix(passwd:chauthtok): password changed, tokens=5 bypass=1",
      R"({"us":1930000000123456,"load":0.4234567890123456,"at":20270104172256,"ns":1930000000123456789})"};
  const auto masked = [](const std::string& text) {
    return run_culvert({"try", "--config", kExamplesDir + "syslog-fanout.yaml", "syslog"}, "<14>" + text).out;
  };
  for (const std::string& text : texts) {
    std::string sent;
    std::string expected;
    bool is_secret = false;
    for (const char byte : text) {
      if (byte != '`') sent += byte;
      if (!is_secret) expected += byte == '`' ? "***" : std::string(1, byte);
      is_secret ^= byte == '`';
    }
    EXPECT_EQ(masked(sent), "<14>" + expected + "\n");
  }
  EXPECT_EQ(masked("5555 5555 5555 4444 4012-8888-8888-1881 3714 496353 98431 pan=30569309025904."),
            "<14>************4444 ************1881 ************8431 pan=************5904.\n");
  EXPECT_EQ(masked(R"({"token": 1234})"), "<14>{\"token\":\"***\"}\n");
}

}  // namespace
}  // namespace culvert::test
