#include "config/framings.h"

#include "config/scripts.h"
#include "config/section.h"
#include "core/protocol/protocol.h"

namespace culvert::config {
namespace {

constexpr auto kLargestAdjustment = static_cast<int64_t>(kLargestMaxLength);

struct FrameLimit {
  std::optional<size_t> max_length;
};

template <class Format>
struct FramingDraft : Format, FrameLimit {};

template <class Draft>
Key<Draft> max_length() {
  return {"max_length", &FrameLimit::max_length, size(1, kLargestMaxLength), "Of a whole frame. Default: 16MiB."};
}

FramingSpec limited(FramingSpec::Format format, const FrameLimit& limit) {
  FramingSpec framing{std::move(format)};
  framing.max_length = limit.max_length.value_or(framing.max_length);
  validate(framing);
  return framing;
}

template <class Format>
Type<FramingSpec> format_with(std::vector<Key<FramingDraft<Format>>> keys = {}) {
  keys.push_back(max_length<FramingDraft<Format>>());
  return then(section(std::move(keys)), [](const FramingDraft<Format>& draft, const Value&) {
    return limited(static_cast<const Format&>(draft), draft);
  });
}

Type<FramingSpec> length_field() {
  using Spec = LengthFieldSpec;
  const auto zero =
      one_of<Spec::Zero>({{"message", Spec::Zero::message}, {"drop", Spec::Zero::drop}, {"echo", Spec::Zero::echo}});
  return format_with<Spec>({
      {"length_bytes", &Spec::length_bytes, integer(1, 8), "The size of the field.", Need::required},
      {"offset", &Spec::offset, size(0, kLargestMaxLength), "The bytes before the field. Default: 0."},
      {"adjustment", &Spec::adjustment, integer(-kLargestAdjustment, kLargestAdjustment),
       "Added to the field's value to give the bytes after it. Default: 0."},
      {"byte_order", &Spec::byte_order, byte_order(), "Default: big."},
      {"format", &Spec::format, number_format(), "How the length is written. Default: binary."},
      {"strip", &Spec::strip, size(0, kLargestMaxLength), "The message is the frame less this many leading bytes."},
      {"zero", &Spec::zero, zero,
       "drop and echo take a length of 0 for a keep-alive. Default: as on the other side, or message."},
      {"zero_bytes", &Spec::zero_bytes, size(1, kLargestMaxLength),
       "A keep-alive's whole size. Default: up to the end of the field."},
  });
}

Type<FramingSpec> script_framing() {
  struct Draft : FrameLimit {
    std::string path;
    std::string call = "frame_length";
  };
  const auto file = then(script_path(), [](std::string path, const Value&) { return Draft{{}, std::move(path)}; });
  const auto map = section<Draft>({
      {"file", &Draft::path, script_path(), "The Lua file.", Need::required},
      {"call", &Draft::call, text(), "The function that gives a frame's size. Default: frame_length."},
      max_length<Draft>(),
  });
  return then(scalar_or_map(file, map), [](const Draft& read, const Value& value) {
    return limited(script_function(read.path, read.call, value.context()), read);
  });
}

}  // namespace

Type<LengthFieldSpec::ByteOrder> byte_order() {
  using enum LengthFieldSpec::ByteOrder;
  return one_of<LengthFieldSpec::ByteOrder>({{"big", big}, {"little", little}});
}

Type<LengthFieldSpec::Format> number_format() {
  using enum LengthFieldSpec::Format;
  return one_of<LengthFieldSpec::Format>({{"binary", binary}, {"ascii", ascii}, {"hex", hex}, {"bcd", bcd}});
}

Type<FramingSpec> framing() {
  const auto ending = one_of<LineSpec::Ending>({{"lf", LineSpec::Ending::lf}, {"crlf", LineSpec::Ending::crlf}});
  std::vector<Variant<FramingSpec>> variants{
      {"length_field", length_field(), "Each frame has a field that gives its length."},
      {"line", format_with<LineSpec>({{"ending", &LineSpec::ending, ending, "What encoding adds. Default: lf."}}),
       "Each frame ends in LF or CRLF."},
      {"delimiter",
       format_with<DelimiterSpec>({
           {"end", &DelimiterSpec::end, bytes(), "The bytes that end a frame.", Need::required},
           {"start", &DelimiterSpec::start, bytes(), "The bytes that start a frame."},
       }),
       "Each frame ends, and may start, with given bytes."},
      {"fixed_length",
       format_with<FixedLengthSpec>(
           {{"length", &FixedLengthSpec::length, size(1, kLargestMaxLength), "Of each frame.", Need::required}}),
       "All frames have one size."},
      {"varint",
       format_with<VarintSpec>(
           {{"offset", &VarintSpec::offset, size(0, kLargestMaxLength), "The bytes before the length. Default: 0."}}),
       "Each frame has a base-128 length."},
      {"script", script_framing(), "A Lua function tells where each frame ends."},
      {"raw", format_with<RawSpec>(), "The bare message. For encode only."},
  };
  const auto limit = shared("protocol", section<FrameLimit>({max_length<FrameLimit>()}));
  for (const Protocol& protocol : protocols()) {
    const auto apply = [&protocol](const FrameLimit& read, const Value&) {
      return limited(ProtocolSpec{std::string(protocol.name)}, read);
    };
    variants.push_back({protocol.name, then(limit, apply), protocol.description});
  }
  return shared("framing", variant_of("framing", variants));
}

}  // namespace culvert::config
