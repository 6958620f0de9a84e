#include <fcntl.h>
#include <gmock/gmock.h>
#include <poll.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "core/net/descriptor.h"
#include "daemon/log/fields.h"
#include "daemon/log/logger.h"

namespace culvert {
namespace {

ConnectionInfo ended_connection(std::string detail) {
  return {.id = 7,
          .client = {*IpAddress::parse("192.0.2.7"), 5000},
          .listener = "main",
          .duration = 1'002'003us,
          .requests = {10, 1},
          .replies = {20, 2},
          .ending = CloseCause{CloseReason::bad_frame, Party::culvert, std::move(detail)},
          .route = "2"};
}

std::string access_fields(LogSpec::Format format, const ConnectionInfo& connection) {
  fmt::memory_buffer line;
  append_access(line, format, connection);
  return fmt::to_string(line);
}

TEST(AccessLine, InText) {
  EXPECT_EQ(access_fields(LogSpec::Format::text, ended_connection("too \"long\"")),
            "access id=7 client=192.0.2.7:5000 listener=main server=- duration=1.002003 request_bytes=10 "
            "request_messages=1 reply_bytes=20 reply_messages=2 closed_by=culvert reason=bad_frame "
            R"(detail="too \"long\"" sni=- route=2)");
}

TEST(AccessLine, InJsonWhateverTheText) {
  const auto entry =
      nlohmann::json::parse("{" + access_fields(LogSpec::Format::json, ended_connection("\"\\\n\xff")) + "}");
  EXPECT_EQ(entry["duration"], 1.002003);
  EXPECT_EQ(entry["reply_bytes"], 20);
  EXPECT_EQ(entry["server"], "");
  EXPECT_EQ(entry["detail"], "\"\\\n\uFFFD");
}

class LogToAPipe : public testing::Test {
 protected:
  LogToAPipe() {
    std::array<int, 2> ends{};
    EXPECT_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
    reader_ = Descriptor(ends[0]);
    writer_ = Descriptor(ends[1]);
    std::signal(SIGPIPE, SIG_IGN);
  }

  std::string read_lines(size_t count) {
    std::string text;
    for (pollfd readable{reader_.get(), POLLIN}; count > 0 && poll(&readable, 1, 15'000) > 0;) {
      char next = 0;
      if (read(reader_.get(), &next, 1) == 1) text += next;
      if (next == '\n') --count;
    }
    return text;
  }

  Descriptor reader_;
  Descriptor writer_;
};

TEST_F(LogToAPipe, AMessageIsOneLineWithItsTimeAndLevel) {
  Logger logger(writer_.get());
  logger.configure({});
  log::debug("left out");
  log::warn("two\nlines");
  EXPECT_THAT(read_lines(1), testing::MatchesRegex("[-0-9]{10}T[:.0-9]{12}Z warn two[^\n]+lines\n"));
  logger.configure({.format = LogSpec::Format::json});
  log::error("two\nlines");
  const auto entry = nlohmann::json::parse(read_lines(1));
  EXPECT_EQ(entry["level"], "error");
  EXPECT_EQ(entry["message"], "two\nlines");
}

TEST_F(LogToAPipe, EveryLineIsWrittenWholeOrCountedAsLost) {
  constexpr size_t kLines = 1000;
  const std::string line = std::string(999, 'x') + "\n";
  LineWriter writer(writer_.get(), 10 * line.size());
  for (size_t count = 0; count < kLines; ++count) writer.add(line);
  ASSERT_GT(writer.lost(), 0);
  for (size_t count = writer.lost(); count < kLines; ++count) ASSERT_EQ(read_lines(1), line);
  EXPECT_TRUE(writer.flush(15s));
}

TEST_F(LogToAPipe, LinesForAReaderThatHasGoneAreLost) {
  reader_ = {};
  LineWriter writer(writer_.get(), kKiB);
  writer.add("one\n");
  writer.add("two\n");
  EXPECT_TRUE(writer.flush(15s));
  EXPECT_EQ(writer.lost(), 2);
}

}  // namespace
}  // namespace culvert
