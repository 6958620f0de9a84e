#include <gtest/gtest.h>

#include "daemon/http/public_status.h"
#include "daemon/http/shared_snapshot.h"

namespace culvert::admin {
namespace {

TEST(PublicStatus, PassesOnlyWhatIsListedAtEveryDepth) {
  const Json status = Json::parse(R"({
    "version": "1", "config": "/secret", "last_reload_error": "secret", "new": "secret",
    "workers": [{"cpu_time": 1, "new": "secret"}],
    "listeners": {"main": {"closed": {"reset": 2}, "clients": ["secret"],
                           "routes": [{"steps": [{"kind": "drop", "sample": "secret"}]}]}},
    "upstreams": {"a": {"dns_error": "secret", "servers": [{"last_error": "secret", "last_error_at": "noon"}]},
                  "b": {"dns_error": null}}})");
  EXPECT_EQ(public_status(status), Json::parse(R"({
    "version": "1", "last_reload_failed": true,
    "workers": [{"cpu_time": 1}],
    "listeners": {"main": {"closed": {"reset": 2}, "routes": [{"steps": [{"kind": "drop"}]}]}},
    "upstreams": {"a": {"dns_failing": true, "servers": [{"last_error_at": "noon"}]}, "b": {"dns_failing": false}}})"));
}

TEST(PublicStatus, AListedMemberThatGainsPartsShowsNone) {
  const Json status = Json::parse(R"({"version": {"by": "secret"}, "pid": ["secret"], "workers": "secret"})");
  EXPECT_EQ(public_status(status).dump().find("secret"), std::string::npos);
}

class Snapshots : public testing::Test {
 protected:
  // Whether one that is made now is still given after `time`.
  bool lasts(Duration time) {
    now_ += 1h;
    const std::string first = snapshot_.get();
    now_ += time;
    return snapshot_.get() == first;
  }

  TimePoint now_;
  Duration cost_{};
  int made_ = 0;
  SharedSnapshot snapshot_{[this] {
                             now_ += cost_;
                             return std::to_string(++made_);
                           },
                           [this] { return now_; }};
};

TEST_F(Snapshots, AreSharedForAMoment) {
  EXPECT_TRUE(lasts(249ms));
  EXPECT_FALSE(lasts(250ms));
}

TEST_F(Snapshots, LastLongerIfTheyCostMoreUpToALimit) {
  cost_ = 100ms;
  EXPECT_TRUE(lasts(999ms));
  EXPECT_FALSE(lasts(1s));
  cost_ = 1min;
  EXPECT_FALSE(lasts(5s));
}

}  // namespace
}  // namespace culvert::admin
