#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/framing/length_field.h"

namespace culvert {

// Follows a stream with the length_field settings that are most often meant in place of the given ones, to say which
// of them would have fitted. It keeps no payload. For other framings it has nothing to say.
class LengthHints {
 public:
  explicit LengthHints(const FramingSpec& framing);

  void feed(Bytes bytes);
  bool has_candidates() const { return !guesses_.empty(); }
  // The settings that fit all that was fed, in words. A stream that has ended must do so between frames.
  std::optional<std::string> fitting(bool has_ended) const;

 private:
  struct Guess {
    LengthField field;
    std::string advice;
    uint64_t frame_start = 0;  // of the first frame whose length has not been read
    std::string digits{};      // of that length, so far
    size_t frames = 0;
    bool has_failed = false;
  };

  void follow(Guess& guess, Bytes bytes) const;

  size_t max_length_;
  uint64_t fed_ = 0;
  std::vector<Guess> guesses_;
};

}  // namespace culvert
