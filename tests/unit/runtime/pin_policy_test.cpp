#include "core/runtime/pin_policy.h"

#include <gtest/gtest.h>

namespace culvert {
namespace {

class PinPolicyTest : public testing::Test {
 protected:
  // Returns whether the pin has changed.
  bool pass(Duration time, Duration waiting) {
    now_ += time;
    waited_ += waiting;
    return policy_.is_due(now_) && policy_.review(now_, waited_);
  }

  PinPolicy policy_;
  TimePoint now_ = TimePoint() + 1h;
  Duration waited_{};
};

TEST_F(PinPolicyTest, ShortWaitsNeverAddUp) {
  for (int count = 0; count < 1000; ++count) ASSERT_FALSE(pass(50ms, 5ms));
  EXPECT_FALSE(pass(1min, 1s));
  EXPECT_TRUE(policy_.is_pinned());
}

TEST_F(PinPolicyTest, AWorkerThatSharesItsCpuIsUnpinnedAndLaterTriesItAgain) {
  pass(0ms, 0ms);
  EXPECT_TRUE(pass(50ms, 20ms));
  EXPECT_FALSE(pass(9s, 0s));
  EXPECT_FALSE(policy_.is_pinned());
  EXPECT_TRUE(pass(1s, 1s));
  EXPECT_FALSE(pass(50ms, 0ms)) << "what it waited while unpinned does not count";
  EXPECT_TRUE(policy_.is_pinned());
}

}  // namespace
}  // namespace culvert
