#pragma once

#include <string>
#include <vector>

#include "core/base/buffer.h"
#include "core/pipeline/verdict.h"

namespace culvert {

// Something that a stage has brought about, and that waits for its turn behind other messages of the same frame.
struct Pending {
  enum class Kind : uint8_t {
    unchanged,  // the frame's own message
    changed,    // the same, as `bytes`
    emitted,
    answer,  // `bytes` for the client
    close,   // these two come from a timer
    failure,
  };
  BOOST_DESCRIBE_NESTED_ENUM(Kind, unchanged, changed, emitted, answer, close, failure)

  Kind kind = Kind::unchanged;
  uint32_t stage = 0;
  Verdict verdict{};  // of that stage, on a message
  std::string bytes{};
  std::string variables{};
  std::string cause{};  // of a close or a failure
  Duration postponed{};

  bool operator==(const Pending&) const = default;
};
BOOST_DESCRIBE_STRUCT(Pending, (), (kind, stage, verdict, bytes, variables, cause))

struct StageTimer {
  uint32_t stage = 0;
  TimePoint due{};

  bool operator==(const StageTimer&) const = default;
};
BOOST_DESCRIBE_STRUCT(StageTimer, (), (stage, due))

struct AgendaRecord {
  std::vector<Pending> pending{};  // the next is the last
  std::vector<StageTimer> timers{};

  bool operator==(const AgendaRecord&) const = default;
};
BOOST_DESCRIBE_STRUCT(AgendaRecord, (), (pending, timers))

// What a stream's stages have yet to do. Only a stream with a stage that has events or emits has one.
class Agenda {
 public:
  explicit Agenda(AgendaRecord record = {});
  const AgendaRecord& record() const { return record_; }

  // What one stage adds is taken in that order, and before all that was there, once it has been committed.
  void add(Pending item);
  bool has_uncommitted() const { return record_.pending.size() > committed_; }
  void commit();
  void roll_back();
  void add_last(Pending item);

  bool has_pending() const { return committed_ > 0; }
  Pending take();
  size_t held() const { return charge_.bytes(); }

  // A stage has one timer. kNever stops it.
  void set_timer(uint32_t stage, TimePoint due);
  bool take_timer(uint32_t stage, TimePoint now);  // if it is due
  TimePoint next_timer() const;
  void stop_timers() { record_.timers.clear(); }

  void clear();

 private:
  Pending pop();

  AgendaRecord record_;
  size_t committed_ = 0;
  MemoryCharge charge_;
};

}  // namespace culvert
