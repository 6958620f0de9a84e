#pragma once

#include <atomic>
#include <boost/describe/class.hpp>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/time.h"
#include "core/framing/scan_state.h"
#include "core/pipeline/batch.h"
#include "core/pipeline/pipeline_spec.h"
#include "core/pipeline/regex.h"

namespace culvert {

// What a pipeline remembers about one stream. Plain data, carried through an upgrade.
struct PipelineState : ScanState {
  uint64_t offset = 0;                  // in the stream, of the first byte not yet consumed
  std::vector<TimePoint> allowances{};  // kept by Allowance, for each rate limit

  bool operator==(const PipelineState&) const = default;
};
BOOST_DESCRIBE_STRUCT(PipelineState, (), (offset, skip_bytes, scanned, depth, within, skip_to_end, allowances))

// A worker's scratch memory for runs. It grows to what they need, and they call trim() about once a second.
class Workspace {
 public:
  struct Memory;

  Workspace();
  ~Workspace();

  // Gives back what unusually large messages took. Ends the life of the last run's result.
  void trim();
  size_t capacity() const;

 private:
  friend class Pipeline;

  std::unique_ptr<Memory> memory_;
  TimePoint next_trim_{};
};

// A compiled MessageKeySpec. Throws std::invalid_argument for a bad regex.
class MessageKey {
 public:
  explicit MessageKey(const MessageKeySpec& spec);

  // As much of the key as the message has, which may be nothing.
  Bytes find_in(Bytes message) const;

 private:
  std::optional<Regex> regex_;
  size_t offset_;
  size_t bytes_;
};

// Sees each message as it leaves the stages; without `decode`, each run of bytes.
class MessageObserver {
 public:
  virtual void observe(Bytes message) = 0;

 protected:
  ~MessageObserver() = default;
};

// The state of a rate limit that all of a listener's connections share.
using SharedBucket = std::atomic<TimePoint>;

struct PipelineOptions {
  bool skip_bad_frames = false;
  bool shared_output = false;  // the frames are merged with others', so a last line gains its line end
  size_t shortest_frame = 0;   // a frame that leaves shorter than this has no room for its id, and is bad
  std::function<std::shared_ptr<SharedBucket>(size_t stage)> shared_bucket{};  // called while constructing
  bool ignore_rates = false;
};

enum class InputEnd : uint8_t {
  more,   // the stream goes on
  clean,  // it ended in order: a last line is a message, any other remainder a bad frame
  cut,    // it ended with no proof of being whole: any remainder is a bad frame
};

struct BadFrame {
  uint64_t offset = 0;
  std::string cause;  // never quotes payload
};

struct RunInput {
  Bytes bytes;  // starts with what the last run did not consume
  InputEnd end = InputEnd::more;
  TimePoint now{};
  const MessageKey* key = nullptr;
  MessageObserver* observer = nullptr;
};

struct RunResult {
  size_t consumed = 0;
  Batch out{};
  std::span<const Batch> mirrors{};  // one for each of Pipeline::mirrors()
  Bytes answer{};                    // keep-alives to send back to where the input came from
  size_t dropped = 0;                // by stages, or as empty in a framing that has no empty message
  size_t skipped = 0;                // bad frames passed over
  size_t not_mirrored = 0;           // copies that the outgoing framing cannot carry
  // Set when the run stopped with work left: run again then, before reading more. A rate limit gives a later time; a
  // full workspace gives `now`.
  std::optional<TimePoint> resume_at{};
  std::optional<BadFrame> bad{};  // follows everything in `out`, and ends the stream
};

struct PipelinePlan;

// Decodes, runs the stages and encodes. Immutable, shared by all workers, and free of I/O.
class Pipeline {
 public:
  explicit Pipeline(PipelineSpec spec, const PipelineOptions& options = {});

  RunResult run(const RunInput& input, PipelineState& state, Workspace& workspace) const;

  const PipelineSpec& spec() const;
  bool relays_bytes() const;                        // nothing to do: the caller may skip run(), and splice
  bool only_cuts() const;                           // whole frames come out exactly as they went in
  const std::vector<std::string>& mirrors() const;  // the upstream of each mirror stage

 private:
  std::shared_ptr<const PipelinePlan> plan_;
};

}  // namespace culvert
