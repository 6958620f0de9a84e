#include <gtest/gtest.h>

#include "tests/unit/protocol/field_probe.h"

namespace culvert {
namespace {

using namespace std::string_literals;

// A message, and its host, app and text.
const std::vector<std::pair<std::string, std::string>> kSyslogExamples{
    {"<34>Oct 11 22:14:15 mymachine su: 'su root' failed", "mymachine|su|'su root' failed"},
    {"<13>Jan  2 08:00:00 web.test postfix/smtpd[77]: a: b\n", "web.test|postfix/smtpd|a: b"},
    {"<13>Jan 2 08:00:00 web cron[77] hello", "web|cron|hello"},
    {"<13>Jan  2 08:00:00 web app:hello", "web|app|hello"},
    {"<13>Jan  2 08:00:00 web app:", "web|app|"},
    {"<13>Jan  2 08:00:00 sshd[77]: hello", "(missing)|sshd|hello"},
    {"<13>Jan  2 08:00:00 CRON: hello", "(missing)|CRON|hello"},
    {"<13>Jan  2 08:00:00 fe80::1%eth0 app: hello", "fe80::1%eth0|app|hello"},
    {"<13>Feb  5 17:32:18 10.0.0.99 Use the BFG!", "10.0.0.99|(missing)|Use the BFG!"},
    {"<13>2027-01-02T08:00:00.123456+01:00 web app[7]: hello", "web|app|hello"},
    {"<14>disk is full\0"s, "(missing)|(missing)|disk is full"},
    {"<14>billing: disk is full", "(missing)|billing|disk is full"},
    {"<14>billing: Jan  2 08:00:00 was late", "(missing)|billing|Jan  2 08:00:00 was late"},
    {"<14>http://web.test is down", "(missing)|(missing)|http://web.test is down"},
    {"<14>1 disk is full", "(missing)|(missing)|1 disk is full"},
    {"<189>12: *Mar  1 18:46:11.123: %SYS-5-CONFIG_I: Configured", "(missing)|%SYS-5-CONFIG_I|Configured"},
    {"<189>12: edge1: Mar  1 2027 18:46:11 UTC: %SYS-5-CONFIG_I: Configured", "edge1|%SYS-5-CONFIG_I|Configured"},
    {"<189>12: 00:01:02: %LINK-3-UPDOWN: Down", "(missing)|%LINK-3-UPDOWN|Down"},
    {"<166>Jan 02 2027 08:00:00 asa1 : %ASA-6-302013: Built", "asa1|%ASA-6-302013|Built"},
    {"<34>1 2003-10-11T22:14:15.003Z mymachine su - ID47 - \xef\xbb\xbfit failed", "mymachine|su|it failed"},
    {R"(<165>1 - web app 7 - [a@1 b="\"] \\" c="\]"][d] [hello])", "web|app|[hello]"},
    {"<165>1 - - - - - [a]", "(missing)|(missing)|(missing)"},
    {"<165>1 - web app - - - -", "web|app|-"},
    {R"(<165>1 - web app - - [a b="] hello)", "(missing)|(missing)|(missing)"},
    {"<165>1 - web app", "(missing)|(missing)|(missing)"},
    {"Jan  2 08:00:00 web app: hello", "(missing)|(missing)|(missing)"},
};

TEST(SyslogFields, ReadWhatSendersWrite) {
  for (const auto& [message, parts] : kSyslogExamples) {
    EXPECT_EQ(probe::get("syslog.host", message) + '|' + probe::get("syslog.app", message) + '|' +
                  probe::get("syslog.text", message),
              parts)
        << message;
  }
}

TEST(SyslogFields, ThePriorityPrintsAsNames) {
  EXPECT_EQ(probe::get("syslog.facility", "<0>"), "kern");
  EXPECT_EQ(probe::get("syslog.facility", "<86>x"), "authpriv");
  EXPECT_EQ(probe::get("syslog.facility", "<191>x"), "local7");
  EXPECT_EQ(probe::get("syslog.severity", "<34>x"), "crit");
  for (const char* message : {"", "<", "<>", "<1", "<192>", "<0013>", "<-1>", " <1>"}) {
    EXPECT_EQ(probe::get("syslog.severity", message), "(missing)") << message;
  }
}

TEST(SyslogFields, ThePriorityTakesNumbersAndAliases) {
  for (const char* written : {"4", "WARN", "Warning"})
    EXPECT_EQ(probe::canonical("syslog.severity", written), "warning");
  EXPECT_EQ(probe::canonical("syslog.facility", "security"), "auth");
  for (const char* written : {"8", "security", ""}) {
    EXPECT_EQ(probe::canonical("syslog.severity", written),
              "expected a number from 0 to 7, or one of emerg, alert, crit, err, warning, notice, info, debug");
  }
  EXPECT_EQ(probe::set("syslog.facility", "<3>x", "local7"), "<187>x");
  EXPECT_EQ(probe::set("syslog.severity", "<187>x", "0"), "<184>x");
  EXPECT_EQ(probe::set("syslog.severity", "<187>x", "loud"), "(cannot carry)");
  EXPECT_EQ(probe::set("syslog.severity", "x", "0"), "(no place)");
}

TEST(SyslogFields, AnAbsentPartIsInserted) {
  EXPECT_EQ(probe::set("syslog.host", "<13>Jan  2 08:00:00 su: x\n", "::1"), "<13>Jan  2 08:00:00 ::1 su: x\n");
  EXPECT_EQ(probe::set("syslog.host", "<13>su: x", "web"), "(no place)");
  EXPECT_EQ(probe::set("syslog.app", "<13>x", "su"), "<13>su: x");
  EXPECT_EQ(probe::set("syslog.host", "<13>1 - - - - - -", "web"), "<13>1 - web - - - -");
  EXPECT_EQ(probe::set("syslog.text", "<13>1 - - - - - -", "x"), "<13>1 - - - - - - x");
  EXPECT_EQ(probe::set("syslog.app", "<13>1 - web su - - -", ""), "<13>1 - web - - - -");
}

TEST(SyslogFields, AValueCannotChangeHowTheMessageParses) {
  const std::string message = "<13>Jan  2 08:00:00 web su[7]: x";
  EXPECT_EQ(probe::set("syslog.app", message, "sudo"), "<13>Jan  2 08:00:00 web sudo[7]: x");
  EXPECT_EQ(probe::set("syslog.text", message, " a: b"), "<13>Jan  2 08:00:00 web su[7]:  a: b");
  for (const char* word : {"a b", "a:", "a[1]", "a\n", ""}) {
    EXPECT_EQ(probe::set("syslog.host", message, word), "(cannot carry)") << word;
    EXPECT_EQ(probe::set("syslog.app", message, word), "(cannot carry)") << word;
  }
  EXPECT_EQ(probe::set("syslog.text", "<13>x", "sshd: x"), "<13>sshd: x");
  EXPECT_EQ(probe::set("syslog.host", "<14>Jan  2 08:00:00 : x", "10.0.0.1"), "(no place)");
  EXPECT_EQ(probe::set("syslog.app", "<13>1 - - - - - -", std::string(49, 'x')), "(cannot carry)");
}

TEST(SyslogFields, SetsHoldInDamagedMessages) {
  std::vector<std::string> messages;
  messages.reserve(kSyslogExamples.size());
  for (const auto& example : kSyslogExamples) messages.push_back(example.first);
  probe::expect_sets_to_hold(
      messages,
      {{"syslog.severity", "err"}, {"syslog.host", "10.0.0.1"}, {"syslog.app", "new"}, {"syslog.text", "a: b c"}},
      " :[]\"\\-1%");
}

}  // namespace
}  // namespace culvert
