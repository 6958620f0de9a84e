#include "tests/unit/pipeline/stream.h"

namespace culvert::test {
namespace {

// Rich in the bytes that mean something to a framer.
const std::string kTrickyBytes = "\0\0\1\2\3\x80\xff\n\r\v\x1c 0012aab{}[]\"\\"s;

FramingSpec random_length_field(std::mt19937& random) {
  LengthFieldSpec field{.offset = random() % 3,
                        .length_bytes = 1 + random() % 8,
                        .adjustment = static_cast<int64_t>(random() % 7) - 4,
                        .format = static_cast<LengthFieldSpec::Format>(random() % 4),
                        .zero = static_cast<LengthFieldSpec::Zero>(random() % 3)};
  if (field.format == LengthFieldSpec::Format::binary && random() % 2 == 0) {
    field.byte_order = LengthFieldSpec::ByteOrder::little;
  }
  return {field};
}

// A protocol with a framer of its own may change a message as it encodes it, and has its own tests.
FramingSpec random_preset(std::mt19937& random) {
  for (;;) {
    const Protocol& drawn = protocols()[random() % protocols().size()];
    if (const auto* format = std::get_if<FramingSpec::Format>(&drawn.framing)) return {*format};
  }
}

FramingSpec random_framing(std::mt19937& random) {
  const std::vector<FramingSpec> framings{
      random_length_field(random),
      random_length_field(random),
      {LineSpec{LineSpec::Ending::crlf}},
      {DelimiterSpec{random_text(random, "ab", random() % 3), random_text(random, "ab\n", 1 + random() % 3)}},
      {FixedLengthSpec{5}},
      {VarintSpec{random() % 3}},
      {ProtocolSpec{"json"}},
      {ProtocolSpec{"syslog"}},
      random_preset(random),
  };
  return framings[random() % framings.size()];
}

std::string random_json(std::mt19937& random, int depth = 0) {
  std::string value = "[";
  for (size_t items = random() % 4; items > 0; --items) {
    if (depth < 3 && random() % 2 == 0) {
      value += "{\"k\":" + random_json(random, depth + 1) + "},";
      continue;
    }
    value += '"';
    for (const char byte : random_text(random, "{}[]\"\\a", random() % 24)) {
      value += byte == '"' || byte == '\\' ? std::string{'\\', byte} : std::string{byte};
    }
    value += "\",";
  }
  return value + "0]";
}

// Messages that the framing can carry, and their frames.
Outcome random_frames(std::mt19937& random, const FramingSpec& framing, size_t attempts) {
  Strings messages;
  while (messages.size() < attempts) {
    const size_t size = random() % (random() % 4 == 0 ? 150 : 9);
    messages.push_back(framing.format == protocol("json").format ? random_json(random)
                                                                 : random_text(random, kTrickyBytes, size));
    if (framing.format == protocol("syslog").format) messages.back().insert(0, "<");  // or its count is none
  }
  return encode_all(framing, messages, {.skip_bad_frames = true});
}

Outcome run_in_random_reads(std::mt19937& random, const PipelineSpec& spec, Bytes input,
                            const PipelineOptions& options = {}) {
  Stream stream(spec, options);
  const size_t longest_read = 1 + random() % 100;
  while (!input.empty()) {
    const Bytes read = input.substr(0, 1 + random() % longest_read);
    stream.feed(read);
    input.remove_prefix(read.size());
  }
  return stream.end();
}

// Calls `check` with many seeds, and stops at the first that fails.
void for_each_seed(unsigned seeds, const std::function<void(std::mt19937&)>& check) {
  for (unsigned seed = 0; seed < seeds && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    check(random);
  }
}

TEST(Property, DecodeUndoesEncode) {
  size_t carried = 0;
  for_each_seed(300, [&](std::mt19937& random) {
    const FramingSpec framing = random_framing(random);
    const Outcome encoded = random_frames(random, framing, 200);
    const Outcome decoded = run_whole({.decode = framing}, encoded.wire);
    EXPECT_EQ(decoded.messages, encoded.messages);
    EXPECT_EQ(decoded.frames, encoded.frames);
    EXPECT_EQ(decoded.cause, "");
    carried += decoded.messages.size();
  });
  EXPECT_GT(carried, 30000);
}

TEST(Property, TranslationEqualsEncodingTheMessages) {
  for_each_seed(300, [](std::mt19937& random) {
    const FramingSpec from = random_framing(random);
    const FramingSpec to = random_framing(random);
    const Outcome input = random_frames(random, from, 40);
    const PipelineOptions skip{.skip_bad_frames = true};
    EXPECT_EQ(run_in_random_reads(random, {.decode = from, .encode = to}, input.wire, skip).frames,
              encode_all(to, input.messages, skip).frames);
  });
}

TEST(Property, SplittingChangesNothingEvenInDamagedInput) {
  for_each_seed(3000, [](std::mt19937& random) {
    PipelineSpec spec{.decode = random_framing(random)};
    std::string input = random_frames(random, *spec.decode, 8).wire;
    for (size_t faults = random() % 4; faults > 0; --faults) {
      const size_t at = random() % (input.size() + 1);
      const size_t lost = random() % 3;
      input.replace(at, lost, random_text(random, kTrickyBytes, random() % 3));
    }
    if (random() % 2 == 0) spec.decode->max_length = 14 + random() % 60;
    if (random() % 2 == 0) spec.encode = random() % 2 == 0 ? spec.decode : random_framing(random);
    const PipelineOptions options{.skip_bad_frames = random() % 2 == 0, .shared_output = random() % 2 == 0};
    Outcome whole = run_whole(spec, input, options);
    whole.messages.clear();
    EXPECT_EQ(run_in_random_reads(random, spec, input, options), whole);
  });
}

TEST(Property, SkippingLosesOnlyTheOversizedFrames) {
  size_t skipped = 0;
  for_each_seed(500, [&](std::mt19937& random) {
    FramingSpec framing = random_framing(random);
    const Outcome input = random_frames(random, framing, 30);
    framing.max_length = 14 + random() % 60;
    const size_t line_end = framing.format == protocol("json").format ? 1 : 0;
    Strings kept = input.frames;
    const size_t oversized =
        std::erase_if(kept, [&](const std::string& frame) { return frame.size() - line_end > framing.max_length; });
    const Outcome outcome = run_in_random_reads(random, {.decode = framing}, input.wire, {.skip_bad_frames = true});
    EXPECT_EQ(outcome.frames, kept);
    EXPECT_EQ(outcome.skipped, oversized);
    EXPECT_EQ(outcome.cause, "");
    skipped += oversized;
  });
  EXPECT_GT(skipped, 1000);
}

}  // namespace
}  // namespace culvert::test
