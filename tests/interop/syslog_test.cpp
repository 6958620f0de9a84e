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

}  // namespace
}  // namespace culvert::test
