#include "core/protocol/protocol.h"

#include <gmock/gmock.h>

#include <stdexcept>

namespace culvert {
namespace {

using testing::HasSubstr;

std::string fault_of(const FramingSpec& spec) {
  try {
    validate(spec);
    return "";
  } catch (const std::invalid_argument& error) {
    return error.what();
  }
}

TEST(FramingSpec, EveryProtocolIsValidAndHasANameOfItsOwn) {
  for (const Protocol& protocol : protocols()) {
    EXPECT_EQ(fault_of(generic_form({ProtocolSpec{std::string(protocol.name)}}, Direction::request)), "")
        << protocol.name;
    EXPECT_EQ(find_protocol(protocol.name), &protocol);
  }
  EXPECT_THAT(fault_of({ProtocolSpec{"gopher"}}), HasSubstr("no protocol is named gopher"));
}

TEST(FramingSpec, ShortestFrameMustFitInMaxLength) {
  const std::vector<FramingSpec> tightest{
      {LengthFieldSpec{.offset = 2, .length_bytes = 2, .adjustment = 3}, 7},
      {LengthFieldSpec{.length_bytes = 2, .strip = 9}, 9},
      {DelimiterSpec{.start = "<", .end = "/>"}, 3},
      {FixedLengthSpec{10}, 10},
      {VarintSpec{.offset = 4}, 5},
      {LineSpec{}, 1},
  };
  for (FramingSpec spec : tightest) {
    EXPECT_EQ(fault_of(spec), "");
    --spec.max_length;
    EXPECT_THAT(fault_of(spec), HasSubstr("no frame fits"));
  }
}

TEST(FramingSpec, SenselessOptionsAreNamed) {
  EXPECT_THAT(fault_of({LengthFieldSpec{.length_bytes = 9}}), HasSubstr("length_bytes"));
  EXPECT_THAT(fault_of({LengthFieldSpec{.length_bytes = 1, .adjustment = -256}}), HasSubstr("adjustment"));
  EXPECT_EQ(fault_of({LengthFieldSpec{.length_bytes = 1, .adjustment = -255}}), "");
  EXPECT_THAT(fault_of({LengthFieldSpec{.length_bytes = 4,
                                        .byte_order = LengthFieldSpec::ByteOrder::little,
                                        .format = LengthFieldSpec::Format::ascii}}),
              HasSubstr("byte_order"));
  EXPECT_THAT(fault_of({DelimiterSpec{}}), HasSubstr("end"));
  EXPECT_THAT(fault_of({FixedLengthSpec{}}), HasSubstr("length"));
  EXPECT_EQ(fault_of({LineSpec{}, kLargestMaxLength}), "");
  EXPECT_THAT(fault_of({LineSpec{}, kLargestMaxLength + 1}), HasSubstr("1GiB"));
}

}  // namespace
}  // namespace culvert
