#pragma once

#include <array>

#include "core/framing/framing.h"
#include "core/pipeline/run_output.h"

namespace culvert {

struct Workspace::Memory {
  std::array<Frame, 128> frames;  // cut, but not yet handled
  Scratch<char> joined;           // messages that a length field had parted
  Message::Memory message;
  RunOutput first;
  std::vector<RunOutput> others;  // by outlet; a run touches only those that it uses
  std::vector<OutletBatch> used;  // of `others`
  FrameWriter replies;
  std::vector<ReplyRun> order;
  std::string keep_alives;
  std::string refusal;    // why a stage has made its message a bad frame
  std::string end_cause;  // why a stage has closed its client
};

}  // namespace culvert
