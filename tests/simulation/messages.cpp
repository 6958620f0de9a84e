#include "tests/simulation/messages.h"

#include <array>

#include "tests/simulation/promise.h"

namespace culvert::sim {
namespace {

constexpr size_t kClientOffset = kIdOffset + kIdBytes;
constexpr size_t kNumberOffset = kClientOffset + 1;

// Each nearly ends a frame of some framing, so that a decoder that loses its place goes wrong.
constexpr std::array<Bytes, 8> kNearMisses{R"(\"])", R"(\\)", "]", "{", "</m", "<m>", "\x1c", "12 "};

}  // namespace

std::string make_message(char opener, MessageName name, size_t filling, bool any_byte, Random& random) {
  const auto digit = [](size_t value) { return static_cast<char>('0' + value); };
  std::string message{
      opener, '"', 'i', digit(name.number % 3), digit(name.client), digit(name.number / 10), digit(name.number % 10)};
  if (!random.one_in(3)) message += kReplaceMark;
  if (random.one_in(5)) message += kDropRequestMark;
  if (random.one_in(5)) message += kDropReplyMark;
  const size_t size = message.size() + filling;
  while (message.size() < size) {
    message += any_byte && random.one_in(4) ? Bytes("\r\n\0\xff", 4) : kNearMisses[random.below(kNearMisses.size())];
    const size_t run = std::min(random.below(2 + filling / 8), size - std::min(size, message.size()));
    message.append(run, static_cast<char>('a' + random.below(26)));
  }
  return message + "\"]";
}

MessageName read_name(Bytes message) {
  require(message.size() > kNumberOffset + 1 && (message.starts_with("[\"") || message.starts_with("<\"")),
          "only whole messages arrive");
  const auto digit = [message](size_t at) { return static_cast<size_t>(message[at] - '0'); };
  return {digit(kClientOffset), 10 * digit(kNumberOffset) + digit(kNumberOffset + 1)};
}

}  // namespace culvert::sim
