#include <fuzzer/FuzzedDataProvider.h>

#include "core/pipeline/template.h"
#include "tests/fuzz/target.h"
#include "tests/unit/pipeline/stream.h"

// The input is a block of choices, which are taken from its end, and then a stream.
namespace culvert::fuzz {
namespace {

using test::Outcome;
using test::Strings;

constexpr size_t kChoiceBytes = 40;

class Choices : public FuzzedDataProvider {
 public:
  explicit Choices(Bytes block) : FuzzedDataProvider(reinterpret_cast<const uint8_t*>(block.data()), block.size()) {}

  template <class T = size_t>
  T below(size_t count) {
    return static_cast<T>(ConsumeIntegralInRange<size_t>(0, count - 1));
  }
};

LengthFieldSpec choose_length_field(Choices& choose) {
  return {.offset = choose.below(10),
          .length_bytes = 1 + choose.below(8),
          .adjustment = choose.ConsumeIntegral<int8_t>(),
          .byte_order = choose.below<LengthFieldSpec::ByteOrder>(2),
          .format = choose.below<LengthFieldSpec::Format>(4),
          .strip = choose.ConsumeBool() ? std::optional(choose.below(16)) : std::nullopt,
          .zero = choose.below<LengthFieldSpec::Zero>(3),
          .zero_bytes = choose.ConsumeBool() ? choose.below(20) : 0};
}

FramingSpec choose_format(Choices& choose) {
  switch (const size_t kind = choose.below(6 + protocols().size())) {
    case 0:
      return {choose_length_field(choose)};
    case 1:
      return {LineSpec{choose.below<LineSpec::Ending>(2)}};
    case 2:
      return {
          DelimiterSpec{choose.ConsumeBytesAsString(choose.below(3)), choose.ConsumeBytesAsString(choose.below(6))}};
    case 3:
      return {FixedLengthSpec{choose.below(32)}};
    case 4:
      return {VarintSpec{choose.below(4)}};
    case 5:
      return {RawSpec{}};
    default:
      return generic_form(test::protocol(protocols()[kind - 6].name), Direction::request);
  }
}

FramingSpec choose_framing(Choices& choose) {
  FramingSpec framing = choose_format(choose);
  if (const size_t limit = choose.below(256); limit > 0) framing.max_length = limit;
  validate(framing);
  return framing;
}

ConditionSpec when(const std::string& field, const TestSpec& test) { return {{.tests = {{field, test}}}}; }

std::vector<StepSpec> choose_stages(Choices& choose) {
  static const std::array<StepSpec, 10> kStages{
      FilterSpec{FilterSpec::Action::drop, "^D"},
      ReplaceSpec{"X", ""},
      CopySpec{1},
      ReplaceSpec{"N", "\n"},
      ReplaceSpec{"G(.*)", R"(\1\1)"},
      RateLimitSpec{3},
      StepSpec(SetSpec{{{"json.b", parse_template("%{json.a}%{syslog.app}")}}}, when("size", {.min = "7"})),
      StepSpec(ReplySpec{parse_template(R"({"a":%{json.a},"m":"%{message}"})")},
               when("json.a", {.values = {"1", "x"}})),
      StepSpec(ForwardSpec{2}, when("message", {.prefixes = {"F"}})),
      StepSpec(CloseSpec(), when("message", {.parts = {"Q"}})),
  };
  const size_t chosen = choose.below(1 << kStages.size());
  std::vector<StepSpec> stages;
  for (size_t index = 0; index < kStages.size(); ++index) {
    if ((chosen >> index & 1) != 0) stages.emplace_back(kStages[index]);
  }
  return stages;
}

template <class... Formats>
bool is_any_of(const FramingSpec& framing) {
  return (std::holds_alternative<Formats>(framing.format) || ...);
}

// Feeds pieces of these sizes, in turn.
Outcome run(const Pipeline& pipeline, Bytes input, std::span<const size_t> sizes, InputEnd end, bool observes) {
  test::Stream stream(pipeline);
  stream.observes = observes;
  for (size_t turn = 0; !input.empty(); ++turn) {
    const Bytes piece = input.substr(0, sizes[turn % sizes.size()]);
    stream.feed(piece);
    input.remove_prefix(piece.size());
  }
  stream.end(end);
  while (stream.resume_at && !stream.outcome.bad_at) stream.resume();
  return stream.outcome;
}

// Less what the framing is documented to change: line ends, space around a value, blank syslog lines, and a length
// that `strip` leaves in the message.
Strings essence(Strings messages, const FramingSpec& framing) {
  if (const auto* field = std::get_if<LengthFieldSpec>(&framing.format); field && field->strip) {
    const size_t from = std::max(field->offset, *field->strip);
    const size_t size = std::max(field->header_size(), from) - from;
    for (std::string& message : messages) message.erase(std::min(from - *field->strip, message.size()), size);
  }
  if (!is_any_of<LineSpec, ProtocolSpec>(framing)) return messages;
  for (std::string& message : messages) {
    std::erase_if(message, [](char byte) { return Bytes(" \t\r\n\0#012", 9).find(byte) != Bytes::npos; });
  }
  if (framing.format == test::protocol("syslog").format) std::erase(messages, "");
  return messages;
}

void check_decodes_again(const PipelineSpec& spec, Direction direction, const Outcome& sent) {
  FramingSpec framing = spec.encode.value_or(*spec.decode);
  if (is_any_of<RawSpec>(framing)) return;
  // What a count means depends on the frames before it, unless a priority follows.
  const auto has_priority = [](const std::string& message) { return message.starts_with('<'); };
  if (framing.format == test::protocol("syslog").format && !std::ranges::all_of(sent.messages, has_priority)) return;
  if (auto* field = std::get_if<LengthFieldSpec>(&framing.format); field && spec.encode) field->strip.reset();
  const Outcome received =
      run(Pipeline({.decode = framing}, {.direction = direction}), sent.wire, {&Bytes::npos, 1}, InputEnd::clean, true);
  EXPECT_EQ(received.cause, "");
  if (sent.others.contains(2)) return;                         // some of the messages were forwarded there
  if (framing.format == test::protocol("fix").format) return;  // which corrects the length and the checksum
  EXPECT_EQ(essence(received.messages, framing), essence(sent.messages, framing));
}

}  // namespace

void test_one(Bytes input) {
  GTEST_FLAG_SET(throw_on_failure, true);
  if (input.size() < kChoiceBytes) return;
  Choices choose(input.substr(0, kChoiceBytes));
  input.remove_prefix(kChoiceBytes);

  PipelineSpec spec;
  try {
    spec.decode = choose_framing(choose);
    if (choose.ConsumeBool()) spec.encode = choose.ConsumeBool() ? spec.decode : choose_framing(choose);
  } catch (const std::invalid_argument&) {
    return;
  }
  if (is_any_of<RawSpec>(*spec.decode)) return;
  if (choose.ConsumeBool()) spec.stages = choose_stages(choose);
  const Direction direction = spec.stages.empty() && choose.ConsumeBool() ? Direction::reply : Direction::request;
  const Pipeline pipeline(spec, {.direction = direction,
                                 .skip_bad_frames = choose.ConsumeBool(),
                                 .shared_output = choose.ConsumeBool(),
                                 .outlets = {{.shortest_frame = choose.below(8)}}});
  const InputEnd end = choose.ConsumeBool() ? InputEnd::cut : InputEnd::clean;
  const std::array sizes{1 + choose.below(256), 1 + choose.below(256), 1 + choose.below(16)};

  // Observing takes the slowest way through a pipeline, so this also compares the ways.
  Outcome whole = run(pipeline, input, {&Bytes::npos, 1}, end, true);
  // Where a function does not tell the length of an RTU frame, what has arrived so far does.
  const auto is_rtu = [](const FramingSpec& framing) { return framing.format == test::protocol("modbus_rtu").format; };
  if (!is_rtu(*spec.output())) check_decodes_again(spec, direction, whole);
  const bool observes = choose.ConsumeBool();
  if (!observes) whole.messages.clear();
  const Outcome in_pieces = run(pipeline, input, sizes, end, observes);
  if (is_rtu(*spec.decode)) return;
  EXPECT_EQ(in_pieces, whole);
}

}  // namespace culvert::fuzz
