#pragma once

#include <gtest/gtest.h>

#include <map>
#include <string>
#include <vector>

#include "tests/support/culvert.h"

namespace culvert::test {

// The config that most tests need: a listener named main and an upstream named pool.
struct ConfigParts {
  std::vector<std::string> servers{};
  std::string upstream{};  // more keys, with commas between them
  std::string listener{};
  std::string pipeline = "[forward: {to: pool}]";
  std::string top{};  // whole lines
};
std::string config_with(const ConfigParts& parts);

// A pipeline that forwards lines, each of which gets one reply, in the mode of that name.
std::string lines_in_mode(const std::string& mode, const std::string& stages = "", const std::string& to = "pool");

// For a behaviour that holds in every forward mode: derive a suite from this, and name it in IN_EVERY_MODE.
class ModeTest : public testing::TestWithParam<std::string> {
 protected:
  static std::string pipeline(const std::string& stages = "", const std::string& to = "pool") {
    return lines_in_mode(GetParam(), stages, to);
  }
};

inline std::string name_of_parameter(const testing::TestParamInfo<std::string>& info) { return info.param; }

// These are for servers that run answer_as().
using Tally = std::map<std::string, int>;
std::string who_answers(Socket& client, const std::string& line = "?");  // empty if nobody does
std::string who_answers(const Culvert& culvert, const std::string& from = "");
Tally tally(const Culvert& culvert, int clients);  // which come one after another

}  // namespace culvert::test

#define IN_EVERY_MODE(suite) \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values("connection", "spread", "multiplex"), name_of_parameter)
