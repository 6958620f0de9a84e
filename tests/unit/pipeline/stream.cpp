#include "tests/unit/pipeline/stream.h"

#include <sanitizer/asan_interface.h>

#include <algorithm>

namespace culvert::test {
namespace {

void append_frames(const Batch& batch, Strings& frames) {
  if (batch.sizes.empty() && !batch.wire.empty()) frames.emplace_back(batch.wire);
  size_t at = 0;
  for (const uint32_t size : batch.sizes) {
    frames.emplace_back(batch.wire.substr(at, size));
    at += size;
  }
  EXPECT_TRUE(batch.sizes.empty() || at == batch.wire.size()) << "the sizes must add up to the wire";
}

Outcome run_pieces(const Pipeline& pipeline, const std::vector<Bytes>& pieces) {
  const auto run = [&](bool observes) {
    Stream stream(pipeline);
    stream.observes = observes;
    for (const Bytes piece : pieces) stream.feed(piece);
    return stream.end();
  };
  Outcome quick = run(false);
  const Outcome slow = run(true);
  quick.messages = slow.messages;
  EXPECT_EQ(quick, slow);
  return quick;
}

}  // namespace

void PrintTo(const Outcome& outcome, std::ostream* out) {
  using testing::PrintToString;
  *out << "frames " << PrintToString(outcome.frames) << ", messages " << PrintToString(outcome.messages) << ", skipped "
       << outcome.skipped << ", bad at " << PrintToString(outcome.bad_at) << " " << outcome.cause;
}

const Outcome& Stream::feed(Bytes bytes) {
  unread += bytes;
  run();
  return outcome;
}

const Outcome& Stream::end(InputEnd how) {
  end_ = how;
  run();
  return outcome;
}

void Stream::resume() {
  now = resume_at.value();
  run();
}

void Stream::run() {
  while (!outcome.bad_at && outcome.end == ClientEnd::none) {
    // A string's spare room would hide a read past the input from the sanitizer.
    const std::span spare(unread.data() + unread.size(), unread.capacity() - unread.size() + 1);
    ASAN_POISON_MEMORY_REGION(spare.data(), spare.size());
    const RunResult result = pipeline_.run({unread, end_, now, this, observes ? this : nullptr}, state, workspace_);
    ASAN_UNPOISON_MEMORY_REGION(spare.data(), spare.size());
    outcome.wire += result.out.wire;
    append_frames(result.out, outcome.frames);
    outcome.tags.insert(outcome.tags.end(), result.out.tags.begin(), result.out.tags.end());
    for (const auto& [outlet, batch] : result.others) {
      if (!batch.wire.empty()) append_frames(batch, outcome.others[outlet]);
    }
    append_frames(result.replies, outcome.replies);
    for (const ReplyRun& run : result.order) outcome.order.insert(outcome.order.end(), run.count, run.source);
    outcome.keep_alives += result.keep_alives;
    outcome.dropped += result.dropped;
    outcome.skipped += result.skipped;
    outcome.stray_bytes += result.stray_bytes;
    outcome.not_copied += result.not_copied;
    outcome.end = result.end;
    if (result.bad) {
      outcome.bad_at = result.bad->offset;
      outcome.cause = result.bad->cause;
    }
    unread.erase(0, result.consumed);
    resume_at = result.resume_at;
    if (resume_at != now) return;
  }
}

Outcome run_whole(const PipelineSpec& spec, Bytes input, const PipelineOptions& options) {
  return run_pieces(Pipeline(spec, options), {input});
}

Outcome run_split(const PipelineSpec& spec, Bytes input, const PipelineOptions& options) {
  const Pipeline pipeline(spec, options);
  Outcome whole = run_pieces(pipeline, {input});
  std::vector<Bytes> bytes;
  for (size_t at = 0; at < input.size() && !testing::Test::HasFailure(); ++at) {
    EXPECT_EQ(run_pieces(pipeline, {input.substr(0, at), input.substr(at)}), whole) << "split at " << at;
    bytes.push_back(input.substr(at, 1));
  }
  EXPECT_EQ(run_pieces(pipeline, bytes), whole) << "byte by byte";
  return whole;
}

Outcome encode_all(const FramingSpec& framing, const Strings& messages, const PipelineOptions& options) {
  std::string input;
  for (const std::string& message : messages) {
    for (size_t shift = 0; shift < 40; shift += 8) input += static_cast<char>(message.size() >> shift);
    input += message;
  }
  const LengthFieldSpec carrier{.length_bytes = 5, .byte_order = LengthFieldSpec::ByteOrder::little};
  return run_whole({.decode = FramingSpec{carrier, kLargestMaxLength}, .encode = framing}, input, options);
}

PipelineOptions with_stages(std::vector<StageFactory> stages) {
  return {.compile = [all = std::move(stages), next = size_t{0}](const StageSpec&, const StageEnvironment&) mutable {
    return all.at(next++ % all.size());
  }};
}

FramingSpec prefix(size_t length_bytes, size_t max_length) {
  return {LengthFieldSpec{.length_bytes = length_bytes}, max_length};
}

std::string random_text(std::mt19937& random, Bytes alphabet, size_t size) {
  std::string text(size, '\0');
  for (char& byte : text) byte = alphabet[random() % alphabet.size()];
  return text;
}

}  // namespace culvert::test
