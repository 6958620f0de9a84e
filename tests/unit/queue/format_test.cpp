#include "tests/unit/queue/queue_test.h"

namespace culvert::queue {
namespace {

using testing::ElementsAre;

// The fixture must never change: every later version has to read it.
TEST_F(QueueTest, ReadsVersion1) {
  dir_.write("archive.queue", test::read_file(CULVERT_SOURCE_DIR "/tests/unit/queue/version-1.queue"));
  open();
  EXPECT_EQ(queue_->messages(), 5);
  EXPECT_EQ(take().frames.bytes, "put back\n");
  const FramesRecord tagged = take().frames;
  EXPECT_EQ(tagged.bytes, "one\ntwo\nthree\n");
  EXPECT_THAT(tagged.sizes, ElementsAre(4, 4, 6));
  EXPECT_THAT(tagged.keys, ElementsAre(0x1abcd, 0));
  EXPECT_THAT(tagged.retries, ElementsAre(0, 1, 1));
  EXPECT_EQ(take().frames.bytes, std::string(70'000, 'x'));
  EXPECT_FALSE(queue_->has_unread());
  EXPECT_EQ(logged(), "");
}

TEST_F(QueueTest, RefusesOtherFilesAndLeavesThemUntouched) {
  const auto expect_refusal = [this](const std::string& cause) {
    const std::string before = test::read_file(path_);
    EXPECT_THAT(refusal(), HasSubstr(cause));
    EXPECT_TRUE(test::read_file(path_) == before);
  };
  fill(1);
  overwrite(63, "\2");
  expect_refusal("its format is version 2");
  overwrite(68, "else");
  expect_refusal("not a culvert queue");
  dir_.write("archive.queue", "listeners: {}\n");
  expect_refusal("not a culvert queue");
}

TEST(QueueFormat, KeepsKeysAndRetries) {
  const FramesRecord frames{.bytes = "abc", .sizes = {1, 0, 2}, .keys = {0, 0x1ffff}, .retries = {1}};
  const FramesRecord decoded = decode_row(-3, encode_row(-3, frames)).value();
  EXPECT_EQ(std::tie(decoded.bytes, decoded.sizes, decoded.keys, decoded.retries),
            std::tie(frames.bytes, frames.sizes, frames.keys, frames.retries));
}

TEST(QueueFormat, RefusesARowThatIsCutChangedOrMoved) {
  const std::string body = encode_row(7, numbered_row(1));
  EXPECT_FALSE(decode_row(8, body));
  for (size_t index = 0; index < body.size(); ++index) {
    std::string changed = body;
    changed[index] ^= 1;
    EXPECT_FALSE(decode_row(7, changed));
    EXPECT_FALSE(decode_row(7, body.substr(0, index)));
  }
}

TEST(QueueFormat, RefusesWrongSizesUnderARightChecksum) {
  EXPECT_FALSE(decode_row(0, encode_row(0, {.bytes = "abc", .sizes = {UINT32_MAX, 4}})));
  EXPECT_FALSE(decode_row(0, encode_row(0, {.bytes = "abc", .sizes = {3}, .keys = {1, 2}})));
  EXPECT_FALSE(decode_row(0, encode_row(0, {})));
}

}  // namespace
}  // namespace culvert::queue
