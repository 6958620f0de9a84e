#include <gtest/gtest.h>

#include "core/protocol/protocol.h"

namespace culvert {
namespace {

using namespace std::string_literals;

const std::string kQuestion = "\2db\4test\0\0\1\0\1"s;
// With recursion desired, and an OPT record.
const std::string kQuery = "\1\2\1\0\0\1\0\0\0\0\0\1"s + kQuestion + "\0\0\x29\x10\0\0\0\0\0\0\0"s;

std::string error_for(Bytes request, RequestError error) {
  std::string reply;
  return find_protocol("dns")->error_reply(request, error, reply) ? reply : "none";
}

TEST(Dns, HasAnId) {
  std::string scratch;
  EXPECT_EQ(find_field("dns.id")->get(kQuery, scratch), "258");
}

TEST(Dns, OnlyAWholeQueryIsSafeToRepeat) {
  const Protocol& dns = *find_protocol("dns");
  EXPECT_EQ(dns.expects(kQuery), Expectation::idempotent);
  std::string update = kQuery;
  update[2] = 5 << 3;
  EXPECT_EQ(dns.expects(update), Expectation::reply);
  for (size_t size = 0; size < 12 + kQuestion.size(); ++size) {
    EXPECT_EQ(dns.expects(kQuery.substr(0, size)), Expectation::reply) << size;
  }
}

TEST(Dns, AnErrorRepeatsTheIdAndTheQuestion) {
  EXPECT_EQ(error_for(kQuery, RequestError::refused), "\1\2\x81\5\0\1\0\0\0\0\0\0"s + kQuestion);
  EXPECT_EQ(error_for(kQuery, RequestError::no_reply), "\1\2\x81\2\0\1\0\0\0\0\0\0"s + kQuestion);
  EXPECT_EQ(error_for(kQuery.substr(0, 14), RequestError::refused), "\1\2\x81\5\0\0\0\0\0\0\0\0"s);
  EXPECT_EQ(error_for(kQuery.substr(0, 11), RequestError::refused), "none");
}

}  // namespace
}  // namespace culvert
