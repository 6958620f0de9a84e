#pragma once

#include <gmock/gmock.h>

#include <map>
#include <random>
#include <string>
#include <vector>

#include "core/pipeline/pipeline.h"
#include "core/protocol/protocol.h"

namespace culvert::test {

using namespace std::string_literals;
using Strings = std::vector<std::string>;

// All that came out of a pipeline.
struct Outcome {
  std::string wire;
  Strings frames;
  Strings messages;                    // only of a Stream that observes
  std::map<uint32_t, Strings> others;  // by outlet
  Strings replies;
  std::vector<uint32_t> order;  // the source of each reply
  std::vector<FrameTag> tags;
  std::string keep_alives;
  size_t dropped = 0;
  size_t skipped = 0;
  size_t stray_bytes = 0;
  size_t not_copied = 0;
  ClientEnd end = ClientEnd::none;
  std::optional<uint64_t> bad_at;
  std::string cause;

  bool operator==(const Outcome&) const = default;
};

void PrintTo(const Outcome& outcome, std::ostream* out);

// Drives a pipeline as a connection does, with no socket and a clock that only moves when told to.
class Stream final : private MessageObserver, StreamOwner {
 public:
  explicit Stream(Pipeline pipeline) : pipeline_(std::move(pipeline)) {}
  explicit Stream(PipelineSpec spec, const PipelineOptions& options = {}) : pipeline_(std::move(spec), options) {}

  // These return when all is done that can be done at `now`.
  const Outcome& feed(Bytes bytes);
  const Outcome& end(InputEnd how = InputEnd::clean);
  // Moves the clock to where a rate limit lets the stream go on, and goes on.
  void resume();

  bool observes = false;             // observing makes a pipeline take its slowest way
  const Field* key_field = nullptr;  // of the first outlet
  TimePoint now = TimePoint() + 1h;
  std::optional<TimePoint> resume_at;
  PipelineState state;
  std::string unread;
  Outcome outcome;

 private:
  void run();
  const Field* key(uint32_t outlet) const override { return outlet == 0 ? key_field : nullptr; }
  void observe(Bytes message) override { outcome.messages.emplace_back(message); }

  Pipeline pipeline_;
  Workspace workspace_;
  InputEnd end_ = InputEnd::more;
};

// The input in one read, then a clean end. Checks that the quick and the slow way agree, and includes the messages.
Outcome run_whole(const PipelineSpec& spec, Bytes input, const PipelineOptions& options = {});
// The same, but also checks that nothing changes when the input is split in two anywhere, or comes byte by byte.
Outcome run_split(const PipelineSpec& spec, Bytes input, const PipelineOptions& options = {});

// Encodes any messages, by way of a framing that can carry them all.
Outcome encode_all(const FramingSpec& framing, const Strings& messages, const PipelineOptions& options = {});

// Options under which each stage of a spec is replaced by the next of these.
PipelineOptions with_stages(std::vector<StageFactory> stages);

inline FramingSpec protocol(std::string_view name) { return {ProtocolSpec{std::string(name)}}; }
FramingSpec prefix(size_t length_bytes, size_t max_length = 16 * kMiB);
inline const FramingSpec kLines{LineSpec{}};

std::string random_text(std::mt19937& random, Bytes alphabet, size_t size);

}  // namespace culvert::test
