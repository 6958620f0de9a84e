#pragma once

#include <boost/container/vector.hpp>
#include <boost/describe/class.hpp>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/base/buffer.h"
#include "core/base/time.h"
#include "core/framing/scan_state.h"
#include "core/pipeline/agenda.h"
#include "core/pipeline/long_searches.h"

namespace culvert {

// What one stage remembers about one stream. A class that derives from this has a constructor from the bytes that
// save() gave, on any worker of this or an earlier process. It gets no bytes for a new stream.
class StageState {
 public:
  virtual ~StageState() = default;
  virtual std::string save() const = 0;
  // The memory that it counts with a MemoryCharge, if it can grow large.
  virtual size_t held() const { return 0; }
};

// A stage's state, which is made when the stage first asks for it.
class StageStateSlot {
 public:
  StageStateSlot() = default;
  explicit StageStateSlot(Bytes saved);

  template <std::derived_from<StageState> State>
  State& as() {
    if (!is_made_) state_ = std::make_unique<State>(Bytes(save()));
    is_made_ = true;
    return static_cast<State&>(*state_);
  }

  std::string save() const { return state_ ? state_->save() : std::string(); }
  size_t held() const { return state_ ? state_->held() : 0; }

 private:
  std::unique_ptr<StageState> state_;  // until it is made, what was saved
  bool is_made_ = false;
};

// Where a held message goes on. Its frame is the first of the input that is not yet consumed. In a stream
// that has an agenda, the message itself is the next thing on that.
struct Hold {
  uint32_t frame_size = 0;  // 0 if nothing is held
  uint32_t next_stage = 0;
  TimePoint until{};
  bool changed = false;  // by the stages before, so that the frame no longer has the message

  bool operator==(const Hold&) const = default;
};
BOOST_DESCRIBE_STRUCT(Hold, (), (frame_size, next_stage, until, changed))

// A PipelineState as plain data.
struct PipelineRecord : ScanState {
  uint64_t offset = 0;
  Hold hold{};
  std::string held_message{};
  std::vector<std::string> stages{};
  std::optional<AgendaRecord> agenda{};

  bool operator==(const PipelineRecord&) const = default;
};
BOOST_DESCRIBE_STRUCT(PipelineRecord, (),
                      (offset, skip_bytes, scanned, depth, within, skip_to_end, hold, held_message, stages, agenda,
                       stray, history))

// What a pipeline remembers about one stream.
struct PipelineState : ScanState {
  PipelineState() = default;
  explicit PipelineState(const PipelineRecord& record);
  PipelineRecord save() const;
  size_t held() const;
  Job* awaited_job() const { return searches ? searches->awaited_job() : job.get(); }
  TimePoint next_timer() const { return agenda ? agenda->next_timer() : kNever; }

  // Eight bytes smaller than a std::vector.
  using Slots = boost::container::vector<StageStateSlot, void,
                                         boost::container::vector_options_t<boost::container::stored_size<uint32_t>>>;

  uint64_t offset = 0;  // in the stream, of the first byte not yet consumed
  Hold hold;
  Duration postponed{};  // the sum of the held message's delays so far
  Buffer held_message;   // if it was changed
  Slots stages;          // one for each stage that has state
  std::unique_ptr<Agenda> agenda;
  // One of these may be there for the held message's next step. They are not saved.
  std::unique_ptr<Job> job;
  std::unique_ptr<LongSearches> searches;
};

}  // namespace culvert
