#include "core/framing/search.h"

#include <gtest/gtest.h>

#include <random>
#include <string>

namespace culvert {
namespace {

TEST(FindBytes, AgreesWithTheStandardLibrary) {
  std::mt19937 random(1);
  for (int round = 0; round < 20000; ++round) {
    const size_t letters = 2 + random() % 4;
    const auto text_of = [&](size_t size) {
      std::string text(size, '\0');
      for (char& byte : text) byte = static_cast<char>(0xfe + random() % letters);
      return text;
    };
    const std::string text = text_of(random() % (round % 10 == 0 ? 600 : 60));
    const std::string needle = text_of(1 + random() % 10);
    const size_t from = random() % (text.size() + 2);
    ASSERT_EQ(find_bytes(text, needle, from), text.find(needle, from)) << "round " << round;
    const std::string sparse = std::string(random() % 70, 'a') + text.substr(0, 3) + std::string(random() % 40, 'a');
    ASSERT_EQ(find_either(sparse, '\xff', '\0', from), sparse.find_first_of(Bytes("\xff\0", 2), from))
        << "round " << round;
  }
}

TEST(FindBytes, FindsTheNeedleAmongEndlessFalseLeads) {
  const std::string needle = std::string(20, 'a') + 'b' + std::string(20, 'a');
  const std::string leads(5000, 'a');
  EXPECT_EQ(find_bytes(leads + needle, needle), leads.size());
  EXPECT_EQ(find_bytes(leads, needle), Bytes::npos);
}

}  // namespace
}  // namespace culvert
