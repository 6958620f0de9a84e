#pragma once

#include <map>

#include "core/pipeline/pipeline.h"
#include "tests/unit/config/loading.h"

namespace culvert::config {

using namespace std::string_literals;

// Runs the requests' pipeline of a file with no socket, for a client at 10.1.2.3.
class StepRun final : private StreamOwner, MessageObserver {
 public:
  explicit StepRun(const std::string& steps) : route_(route_in(with_steps(steps))), pipeline_(route_.requests) {}

  // What became of each message, with a comma after each: the port of its server and its frame, or what a step did.
  std::string operator()(Bytes input) {
    events_.clear();
    PipelineState state;
    result = pipeline_.run({.bytes = input, .owner = this, .observer = this}, state, workspace_);
    return result.bad ? events_ + "bad: " + result.bad->cause : events_;
  }

  RunResult result;
  Endpoint address{*IpAddress::parse("10.1.2.3"), 4711};

 private:
  ClientInfo client() const override { return {1, address, "front", "db.test"}; }
  void observe(Bytes /*message*/) override {}

  void trace(const StepEvent& event) override {
    using enum StepEvent::Kind;
    const std::map<StepEvent::Kind, std::string> words{{dropped, "dropped"}, {closed, "closed"}, {answered, "client "}};
    if (words.contains(event.kind)) {
      events_ += words.at(event.kind);
    } else {
      const std::string& upstream = route_.outlets.at(event.outlet).upstream;
      events_ += upstream.substr(upstream.rfind(':') + 1) + " ";
    }
    events_ += std::string(event.frame) + ",";
  }

  RouteSpec route_;
  Pipeline pipeline_;
  Workspace workspace_;
  std::string events_;
};

inline std::string to_port(int port) { return "forward: {to: '127.0.0.1:" + std::to_string(port) + "'}"; }

}  // namespace culvert::config
