#include "core/script/framing.h"

#include <gmock/gmock.h>

#include "core/script/error.h"

namespace culvert {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr size_t kMaxLength = 1000;
constexpr const char* kLines = "return (bytes:find('\\n'))";
constexpr const char* kCounted = "if #bytes >= 4 then return tonumber(bytes:sub(1, 4)) end";

// The messages of a stream that arrives in pieces, and then the words for whatever is left.
std::vector<std::string> messages_of(const std::string& body, Bytes stream, size_t piece = SIZE_MAX) {
  const auto text = std::make_shared<std::string>("function frame_length(bytes) " + body + " end");
  const ScriptRef script{std::make_shared<ScriptSpec>(ScriptSpec{.path = "t.lua", .text = text})};
  const auto framing = make_script_framing({script, "frame_length"}, kMaxLength);
  std::vector<std::string> messages;
  std::string input;
  ScanState state;
  Cuts cuts{.stop = Found::incomplete};
  while (cuts.stop == Found::frame || (cuts.stop == Found::incomplete && !stream.empty())) {
    if (cuts.stop == Found::incomplete) {
      input += stream.substr(0, piece);
      stream.remove_prefix(std::min(piece, stream.size()));
    }
    Frame frame;
    cuts = framing->cut(input, state, {&frame, 1});
    if (cuts.count > 0) messages.emplace_back(frame.message);
    input.erase(0, cuts.consumed);
  }
  if (!input.empty()) messages.push_back(framing->explain(input, cuts.stop));
  return messages;
}

TEST(ScriptFraming, CutsTheSameFramesHoweverTheyArrive) {
  for (const size_t piece : {1, 2, 127, 128, 129, 600, 5000}) {
    std::vector<std::string> frames;
    std::string stream;
    for (const size_t size : {5, 128, 129, 5, 513, 1000, 5}) {
      frames.push_back(std::to_string(10000 + size).substr(1) + std::string(size - 5, 'x') + '\n');
      stream += frames.back();
    }
    EXPECT_EQ(messages_of(kLines, stream, piece), frames) << piece;
    EXPECT_EQ(messages_of(kCounted, stream, piece), frames) << piece;
  }
}

TEST(ScriptFraming, DoesNotAskAgainOnceItKnowsTheSize) {
  EXPECT_THAT(messages_of("calls = (calls or 0) + 1 return calls + 2", "abcdefg", 1), ElementsAre("abc", "defg"));
}

TEST(ScriptFraming, ShowsTheScriptOnlyTheStartOfALongInput) {
  EXPECT_EQ(messages_of("assert(#bytes <= 128) return 10", std::string(900, 'x')).size(), 90);
}

TEST(ScriptFraming, TakesAWholeFloatForASize) {
  EXPECT_THAT(messages_of("return 4 / 2", "abcd"), ElementsAre("ab", "cd"));
}

TEST(ScriptFraming, ExplainsAResultThatIsNoSize) {
  for (const auto& [result, words] : std::vector<std::pair<std::string, std::string>>{
           {"0", "returned 0, which is not a size"},
           {"-1", "returned -1, which is not a size"},
           {"1.5", "returned 1.5, which is not a size"},
           {"'2'", "returned a string, which is not a size"},
           {"false", "returned a boolean, which is not a size"},
           {"false, 'bad\\nmagic'", "refused it: bad\\nmagic"},
       }) {
    EXPECT_THAT(messages_of("return " + result, "abc"), ElementsAre("frame_length " + words));
  }
}

TEST(ScriptFraming, KeepsToMaxLength) {
  EXPECT_THAT(messages_of(kCounted, "00041001"), ElementsAre("0004", HasSubstr("1001 bytes, over max_length (1000)")));
  EXPECT_THAT(messages_of("return math.maxinteger", "a"), ElementsAre(HasSubstr("over max_length")));
  for (const size_t piece : {1, 5000}) {
    EXPECT_THAT(messages_of(kLines, std::string(kMaxLength, 'x') + '\n', piece),
                ElementsAre("the frame does not end within max_length (1000)"));
  }
}

TEST(ScriptFraming, ExplainsAStreamThatEndsInsideAFrame) {
  EXPECT_THAT(messages_of(kCounted, "00"), ElementsAre(HasSubstr("after 2 of its bytes")));
  EXPECT_THAT(messages_of(kCounted, "0009x"), ElementsAre(HasSubstr("9 bytes, but the stream ended after 5")));
}

TEST(ScriptFraming, ThrowsTheScriptsError) {
  EXPECT_THAT([] { messages_of("error('no')", "a"); },
              testing::ThrowsMessage<ScriptError>(testing::StrEq("t.lua:1: no")));
}

}  // namespace
}  // namespace culvert
