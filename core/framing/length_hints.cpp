#include "core/framing/length_hints.h"

#include <fmt/core.h>

#include <algorithm>

namespace culvert {

LengthHints::LengthHints(const FramingSpec& framing) : max_length_(framing.max_length) {
  using Spec = LengthFieldSpec;
  const auto* given = std::get_if<Spec>(&framing.format);
  if (given == nullptr) return;

  using Change = std::pair<Spec, std::string>;
  std::vector<Change> notations{{*given, ""}};
  if (given->format == Spec::Format::binary) {
    Spec other = *given;
    const bool is_big = given->byte_order == Spec::ByteOrder::big;
    other.byte_order = is_big ? Spec::ByteOrder::little : Spec::ByteOrder::big;
    if (given->length_bytes > 1) {
      notations.emplace_back(other, fmt::format("the other byte order (byte_order: {})", is_big ? "little" : "big"));
    }
    other.byte_order = Spec::ByteOrder::big;
    other.format = Spec::Format::ascii;
    notations.emplace_back(other, "a length in decimal digits (format: ascii)");
  }
  for (const auto& [spec, advice] : notations) {
    if (!advice.empty()) guesses_.push_back({LengthField(spec), advice});
  }

  const auto adjust = [&](int64_t adjustment, std::string_view counted) {
    if (adjustment == given->adjustment) return;
    for (auto [spec, advice] : notations) {
      spec.adjustment = adjustment;
      guesses_.push_back({LengthField(spec), fmt::format("{}{}a length that counts {} (adjustment: {})", advice,
                                                         advice.empty() ? "" : " and ", counted, adjustment)});
    }
  };
  adjust(-static_cast<int64_t>(given->header_size()), "its own header");
  if (given->offset > 0) adjust(-static_cast<int64_t>(given->length_bytes), "its own field");
  adjust(0, "only what follows it");
}

void LengthHints::feed(Bytes bytes) {
  for (Guess& guess : guesses_) follow(guess, bytes);
  std::erase_if(guesses_, [](const Guess& guess) { return guess.has_failed; });
  fed_ += bytes.size();
}

void LengthHints::follow(Guess& guess, Bytes bytes) const {
  const LengthField& field = guess.field;
  const LengthFieldSpec& spec = field.spec();
  while (!guess.has_failed) {
    const uint64_t at = guess.frame_start + spec.offset + guess.digits.size() - fed_;
    if (at >= bytes.size()) return;
    guess.digits += bytes.substr(at, spec.length_bytes - guess.digits.size());
    if (guess.digits.size() < spec.length_bytes) return;
    const std::optional<uint64_t> length = field.read(guess.digits.data());
    guess.digits.clear();
    ++guess.frames;
    if (length && field.is_keep_alive(*length)) {
      guess.frame_start += spec.header_size();
    } else if (length && field.is_possible(*length) && field.frame_size(*length) <= max_length_) {
      guess.frame_start += field.frame_size(*length);
    } else {
      guess.has_failed = true;
    }
  }
}

std::optional<std::string> LengthHints::fitting(bool has_ended) const {
  // A wrong guess soon reads payload as a length and leaps far, so the one that found most frames is the likeliest.
  const Guess* best = nullptr;
  for (const Guess& guess : guesses_) {
    const bool fits = guess.frame_start == fed_ || (!has_ended && guess.frames > 2);
    if (fits && guess.frames > (best != nullptr ? best->frames : 0)) best = &guess;
  }
  return best != nullptr ? std::optional(best->advice) : std::nullopt;
}

}  // namespace culvert
