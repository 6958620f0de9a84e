#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "core/base/bytes.h"
#include "core/base/time.h"

namespace culvert {

enum class Verdict : uint8_t {
  pass,      // on to the next stage
  drop,      // discard the message, and count it
  too_long,  // a bad frame: the message would grow past StageContext::max_length()
  wait,      // StageContext::admit() said no: the message goes through all the stages again later
};

// What a pipeline must set up for a stage.
struct StageNeeds {
  enum class Allowance : uint8_t { none, connection, listener };

  std::optional<std::string> mirror{};                        // the upstream of StageContext::mirror()
  Allowance allowance = Allowance::none;                      // whose time StageContext::admit() spends
  size_t largest_piece = std::numeric_limits<size_t>::max();  // of a stream with no `decode`
};

// What a stage may use while it handles one message.
class StageContext {
 public:
  // An empty string to build a new message in. It lasts until the message has left the pipeline or has been replaced.
  virtual std::string& scratch() = 0;
  virtual size_t max_length() const = 0;
  virtual void mirror(Bytes message) = 0;
  // Spends the time that the message takes at the stage's rate, if its turn has come.
  virtual bool admit(Duration cost) = 0;

 protected:
  ~StageContext() = default;
};

// One step between `decode` and `forward`. Immutable: all workers call the same object at once.
class Stage {
 public:
  virtual ~Stage() = default;

  // To change the message, point it at a part of itself or at context.scratch().
  virtual Verdict process(Bytes& message, StageContext& context) const = 0;

  // False if the stage also works with no `decode`, on pieces of the stream.
  virtual bool needs_messages() const { return true; }
  virtual StageNeeds needs() const { return {}; }
};

}  // namespace culvert
