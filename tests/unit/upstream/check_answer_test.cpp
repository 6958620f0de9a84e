#include "core/upstream/check_answer.h"

#include <gmock/gmock.h>

namespace culvert {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

// "passed", "open" or the failure, which must not depend on how the answer is cut.
std::string judged(const std::string& bytes, const HealthSpec& check = {.http = "/"}) {
  const auto in_pieces = [&](size_t size) {
    CheckAnswer answer = check.http.empty() ? CheckAnswer(check.expect) : CheckAnswer::of_http(check);
    for (size_t at = 0; at < bytes.size(); at += size) answer.take(Bytes(bytes).substr(at, size));
    const CheckAnswer::Verdict verdict = answer.verdict();
    return verdict == CheckAnswer::Verdict::passed ? "passed"
           : verdict == CheckAnswer::Verdict::open ? "open"
                                                   : answer.failure("");
  };
  std::string whole = in_pieces(SIZE_MAX);
  const std::string trickled = in_pieces(1);
  EXPECT_EQ(trickled.substr(0, trickled.find(';')), whole.substr(0, whole.find(';')));
  return whole;
}

TEST(CheckAnswer, AStatusOf2xxPassesInEachFormThatServersSend) {
  for (const char* answer : {
           "HTTP/1.0 200 OK\r\n\r\n",
           "HTTP/1.1 204 No Content\r\n\r\n",
           "HTTP/1.1 200\r\n\r\n",
           "HTTP/1.1 200 OK\nContent-Type: text/plain\n\nsynced\n",
           "HTTP/1.1 200 OK\r\nContent-Length: 40\r\n\r\nshorter",
           "HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nlonger",
           "HTTP/1.1 200 OK\r\nContent-Length: 9000000000000000000\r\n\r\nx",
           "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n",
           "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\n\r\n",
       }) {
    EXPECT_EQ(judged(answer), "passed") << answer;
  }
}

TEST(CheckAnswer, NeitherHalfAHeadNorAnInterimStatusDecides) {
  EXPECT_EQ(judged("HTTP/1.1 200 OK\r\nServer: x\r\n"), "open");
  EXPECT_EQ(judged("HTTP/1.1 100 Continue\r\n\r\n"), "open");
}

TEST(CheckAnswer, AnotherStatusFailsAndIsQuotedWithItsBody) {
  EXPECT_EQ(judged("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 503 Busy\r\nX: 200 OK\r\n\r\nnot\x1b synced\r\n"),
            R"(HTTP status 503; the server said "HTTP/1.1 503 Busy", then "not\x1b synced")");
  EXPECT_THAT(judged("HTTP/1.1 302 Found\r\n\r\n"), StartsWith("HTTP status 302;"));
  const HealthSpec listed{.http = "/", .statuses = {204, 429}};
  EXPECT_EQ(judged("HTTP/1.1 429 Standby\r\n\r\n", listed), "passed");
  EXPECT_THAT(judged("HTTP/1.1 200 OK\r\n\r\n", listed), StartsWith("HTTP status 200;"));
}

TEST(CheckAnswer, ExpectLooksOnlyInTheDecodedBody) {
  const HealthSpec check{.expect = "primary", .http = "/"};
  const std::string head = "HTTP/1.1 200 OK\r\nRole: primary\r\nTransfer-Encoding: chunked\r\n\r\n";
  EXPECT_EQ(judged(head + "3\r\npri\r\n4\r\nmary\r\n", check), "passed");
  EXPECT_EQ(judged(head + "3\r\npri\r\n", check), "open");
  EXPECT_THAT(judged(head + "3\r\npri\r\n0\r\n\r\n", check), StartsWith("the body lacks the expected text;"));
  EXPECT_THAT(judged(head + "zz\r\nprimary\r\n", check), StartsWith("the answer is bad HTTP: "));
  EXPECT_THAT(judged("HTTP/1.0 500 No\r\n\r\nprimary", check), StartsWith("HTTP status 500;"));
}

TEST(CheckAnswer, WhatIsNotHttpFailsAtOnce) {
  EXPECT_EQ(judged("SSH-2.0"), R"(the answer is not HTTP; the server said "SSH-2.0")");
  EXPECT_THAT(judged("HTTP/1.1 OK\r\n\r\n"), StartsWith("the answer is bad HTTP: "));
  std::string endless = "HTTP/1.1 200 OK\r\n";
  while (endless.size() < 70'000) endless += "X: y\r\n";
  EXPECT_THAT(judged(endless), StartsWith("its HTTP headers are longer than 64 KiB;"));
}

TEST(CheckAnswer, BytesPassAnywhereAndOnlyTheirStartIsQuoted) {
  EXPECT_EQ(judged(std::string(1000, '+') + "+PONG", {.expect = "+PONG"}), "passed");
  CheckAnswer answer("+PONG");
  EXPECT_EQ(answer.failure("late"), "late");
  answer.take("\xff\n" + std::string(1000, 'x'));
  EXPECT_EQ(answer.failure("late"), R"(late; the server said "\xff\n)" + std::string(118, 'x') + "\"...");
}

TEST(CheckRequest, NamesTheHostAsAUrlWould) {
  const HealthSpec check{.http = "/readyz?full"};
  EXPECT_THAT(http_check_request(check, "db.test", 80, false),
              StartsWith("GET /readyz?full HTTP/1.1\r\nHost: db.test\r\n"));
  EXPECT_THAT(http_check_request(check, "db.test", 80, true), HasSubstr("Host: db.test:80\r\n"));
  EXPECT_THAT(http_check_request(check, "::1", 8008, false), HasSubstr("Host: [::1]:8008\r\n"));
  EXPECT_THAT(http_check_request(check, "", 0, false), HasSubstr("Host: localhost\r\n"));
  EXPECT_THAT(http_check_request({.http = "/", .host = "site"}, "::1", 1, false), HasSubstr("Host: site\r\n"));
}

}  // namespace
}  // namespace culvert
