#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/direction.h"
#include "core/pipeline/batch.h"
#include "core/pipeline/stage.h"

namespace culvert {

class RouteStats;

// A worker's scratch memory for runs. It grows to what they need, and they call trim() about once a second.
class Workspace {
 public:
  struct Memory;

  explicit Workspace(size_t worker = 0, uint64_t seed = 0);
  ~Workspace();

  // Gives back what unusually large messages took. Ends the life of the last run's result.
  void trim();
  size_t capacity() const;

 private:
  friend class Pipeline;
  friend class PipelineRun;

  std::unique_ptr<Memory> memory_;
  size_t worker_;
  TimePoint next_trim_{};
};

// One thing that a step did with a message.
struct StepEvent {
  enum class Kind : uint8_t { forwarded, copied, dropped, answered, closed };

  Kind kind;
  const StepSpec* step = nullptr;  // null for a message that passed them all
  uint32_t outlet = 0;             // forwarded and copied
  Bytes message{};                 // as it was then; of an answer, the request
  Bytes frame{};                   // that left for the outlet or the client
};

// Sees each message as it leaves the stages; without `decode`, each run of bytes.
class MessageObserver {
 public:
  virtual void observe(Bytes message) = 0;
  virtual void trace(const StepEvent& /*event*/) {}
  // Gets each byte of the input once, ahead of the stages. A frame comes in one piece, when it is whole or proves bad.
  virtual void observe_input(Bytes /*bytes*/, bool /*ends_message*/) {}

 protected:
  ~MessageObserver() = default;
};

// What one outlet needs of the frames that it gets.
struct OutletOptions {
  size_t shortest_frame = 0;            // one that is shorter has no room for its id, and is bad
  bool retries_idempotent = false;      // requests that their protocol calls so are tagged with `may_retry`
  bool is_shared = false;               // as `shared_output`, for this outlet alone
  std::optional<FramingSpec> encode{};  // in place of the pipeline's
  bool keys_first_only = false;         // only its first message picks a server
  bool loses_none = false;              // a copy that cannot be encoded makes its message a bad frame
  bool is_unordered = false;            // its requests take no place in RunResult::order
  ConditionSpec no_reply{};             // nor do these
  bool tags_heads = false;              // each tag has the start of its message, which the encoding drops
};

struct PipelineOptions {
  Direction direction = Direction::request;
  bool skip_bad_frames = false;
  // The frames are merged with others'. So a request's last line gains its line end, and a reply's is a bad frame.
  bool shared_output = false;
  bool needs_line_ends = false;  // a last line is a bad frame, since half a request must not be run as a whole one
  std::vector<OutletOptions> outlets{};
  bool reports_order = false;  // in RunResult::order
  size_t workers = 1;
  std::optional<FramingSpec> reply_framing{};  // of what stages answer, if it is not that of `decode`
  std::shared_ptr<RouteStats> stats{};         // counts each step's messages

  // These are called only while the pipeline is constructed.
  std::function<StageEnvironment(size_t stage)> environment{};
  StageCompiler compile = compile_stage;
};

enum class InputEnd : uint8_t {
  more,   // the stream goes on
  clean,  // it ended in order: a last line may be a message, and any other remainder is a bad frame
  cut,    // it ended with no proof of being whole: any remainder is a bad frame
};

struct BadFrame {
  uint64_t offset = 0;
  std::string cause;             // never quotes payload, unless a script does
  bool is_script_error = false;  // rather than a fault of the frame
};

struct RunInput {
  Bytes bytes;  // starts with what the last run did not consume
  InputEnd end = InputEnd::more;
  TimePoint now{};
  const StreamOwner* owner = nullptr;
  MessageObserver* observer = nullptr;
  std::optional<TimePoint> arrived{};  // when the last of the bytes did, if that was before `now`
};

enum class ClientEnd : uint8_t { none, close, reset };

struct OutletBatch {
  uint32_t outlet = 0;
  Batch batch{};
};

struct RunResult {
  size_t consumed = 0;
  Batch out{};                            // for the first outlet; of replies, for the client
  std::span<const OutletBatch> others{};  // for those other outlets that got something
  Batch replies{};                        // that stages made
  std::span<const ReplyRun> order{};      // who answers each request that was forwarded or answered
  Bytes keep_alives{};                    // to send back to where the input came from
  size_t dropped = 0;                     // by stages, or as empty in a framing that has no empty message
  size_t skipped = 0;                     // bad frames passed over
  size_t stray_bytes = 0;                 // passed over between frames
  size_t not_copied = 0;                  // copies that the outgoing framing cannot carry
  size_t unset = 0;                       // messages with no place for a field that a stage sets
  size_t keyless = 0;                     // messages that lack their outlet's key
  // Set when the run stopped with work left: run again then, before reading more. A held message gives a later time; a
  // full workspace, or a run that has had its slice of CPU time, gives `now`.
  std::optional<TimePoint> resume_at{};
  std::optional<BadFrame> bad{};    // follows everything above, and ends the stream
  ClientEnd end = ClientEnd::none;  // so does this, which a stage asked for
  std::string_view end_cause{};
};

struct PipelinePlan;

// Decodes, runs the stages and encodes. It does no I/O. All workers share it, each with a Workspace of its own.
class Pipeline {
 public:
  // Throws std::invalid_argument for a stage that cannot be compiled.
  explicit Pipeline(PipelineSpec spec, const PipelineOptions& options = {});

  // The result is borrowed from the input and the workspace.
  RunResult run(const RunInput& input, PipelineState& state, Workspace& workspace) const;
  // Tells the stages that have events. `input` has no bytes. Of a timer, it tells those whose timers are due.
  RunResult notify(const StreamEvent& event, const RunInput& input, PipelineState& state, Workspace& workspace) const;
  // For a stream that has ended: gives back what a message that is still held has reserved.
  void abandon(PipelineState& state, TimePoint now, const Workspace& workspace) const;

  const PipelineSpec& spec() const;
  const PipelinePlan& plan() const { return *plan_; }
  bool relays_bytes() const;                                  // nothing to do: the caller may skip run(), and splice
  bool only_cuts() const;                                     // whole frames come out exactly as they went in
  size_t filler(uint32_t outlet) const;                       // as FramingTraits::filler()
  bool delays() const;                                        // as StageTraits::delays
  bool answers() const;                                       // a stage replies
  bool has_events() const;                                    // as StageTraits::has_events
  const Field* defined_field(const std::string& name) const;  // by a `fields` step; or null

 private:
  std::shared_ptr<const PipelinePlan> plan_;
};

}  // namespace culvert
