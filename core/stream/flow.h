#pragma once

#include <memory>

#include "core/pipeline/stage_map.h"
#include "core/stats/counters.h"
#include "core/stream/channel.h"
#include "core/stream/read_ahead.h"

namespace culvert {

// Where a flow's output goes.
class FlowSink {
 public:
  virtual Pause sink_blocked() = 0;
  // `received` bytes were newly read. Takes everything: the flow then waits until it is no longer blocked.
  virtual void take_output(size_t received, const RunResult& result) = 0;

 protected:
  ~FlowSink() = default;
};

// What a flow runs through, put together on the stack for each call.
struct FlowContext {
  Actor& actor;
  const Pipeline& pipeline;
  Workspace& workspace;
  FlowSink& sink;
  Channel* splice_to = nullptr;
  const StreamOwner* owner = nullptr;
  MessageObserver* observer = nullptr;
  FlowCounters* counters = nullptr;  // for the pauses
  bool awaits_new_steps = false;     // the pipeline sees the message that it holds, and no other
};

// One direction of a stream: reads, runs the pipeline and delivers. Idle, it holds no buffer.
class Flow {
 public:
  // Whether pump() has anything to do. `source` is null for a flow that is fed.
  bool has_work(const Channel* source) const {
    return state_ == State::flowing &&
           (is_due_ || (source && (source->can_read() || source->input() != InputState::open)));
  }
  // One read's worth at most. Wakes the actor if more can be done.
  void pump(Channel* source, const FlowContext& context);
  // Takes bytes that were read elsewhere, and perhaps earlier.
  void feed(Bytes bytes, TimePoint arrived, const FlowContext& context);
  void preload(Buffer bytes);
  // For a pipeline that has events.
  void notify(const StreamEvent& event, const FlowContext& context);
  TimePoint next_timer() const { return progress_ ? progress_->state.next_timer() : kNever; }

  // Goes on with another pipeline of the same framing. It must hold no message.
  void follow(const StageMap& stages, const Pipeline& next);
  bool holds_message() const { return !over() && progress_ && progress_->state.hold.frame_size > 0; }

  bool is_due() const { return is_due_; }  // it holds input that the pipeline has yet to see
  bool is_full() const { return is_due_ && !(ahead() && !ahead()->is_full()); }  // it should be fed no more
  bool is_paused() const { return !over() && pause_ != Pause::none; }
  bool is_held_back() const { return !over() && (pause_ == Pause::rate || pause_ == Pause::memory); }  // by us alone
  bool over() const { return state_ != State::flowing; }
  bool ended() const { return state_ == State::ended; }  // in order, with everything delivered
  void end();
  void stop();
  void drop_part();  // of a frame, while frame_started() tells of one

  // When the unfinished frame began, moved on by our pauses. kNever if there is none or we are paused.
  TimePoint frame_started() const;
  PipelineState* pipeline_state() const { return progress_ ? &progress_->state : nullptr; }
  uint64_t offset() const { return progress_ ? progress_->state.offset : 0; }
  bool is_inside_frame() const;
  size_t unprocessed() const { return inbox_.size() + (ahead() ? ahead()->bytes().size() : 0); }
  size_t held() const;

  FlowRecord save(TimePoint now) const;
  void restore(const FlowRecord& record, TimePoint now);

 private:
  enum class State : uint8_t { flowing, ended, stopped };

  // Only a flow with a pipeline needs these.
  struct Progress {
    PipelineState state{};
    TimePoint resume_at{};
    TimePoint frame_started{};
    TimePoint paused_since{};
    TimePoint arrived{};                 // of the end of the inbox
    std::unique_ptr<ReadAhead> ahead{};  // follows the inbox, while a pipeline that delays is due
    Ticket ticket{};
  };

  ReadAhead* ahead() const { return progress_ ? progress_->ahead.get() : nullptr; }
  void read_ahead(Channel& source, const FlowContext& context);

  bool may_run(size_t bytes, const FlowContext& context);
  bool awaits_turn() const { return progress_ && progress_->ticket.is_waiting(); }

  void begin(TimePoint now);
  void discard();
  void deliver(size_t received, const RunResult& result, const FlowContext& context);
  Pause reason_not_to_deliver(const FlowContext& context) const;
  Pause reason_to_pause(const FlowContext& context) const;
  void set_pause(Pause reason, const FlowContext& context);
  bool splice(Channel& source, const FlowContext& context);
  void read(Channel& source, const FlowContext& context);
  void conclude(InputState input, const FlowContext& context);
  void process_inbox(size_t received, InputEnd end, const FlowContext& context);
  void process_borrowed(Bytes input, size_t received, const FlowContext& context);
  size_t process(Bytes input, size_t received, InputEnd end, const FlowContext& context, bool continues_frame);

  Buffer inbox_;
  std::unique_ptr<Progress> progress_;
  State state_ = State::flowing;
  Pause pause_ = Pause::none;
  bool is_due_ = false;
  bool is_bulk_ = false;
  bool is_slow_ = false;  // its last run took a whole slice
};

}  // namespace culvert
