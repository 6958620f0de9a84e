#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/simulation/random.h"

namespace culvert::sim {

// A listener whose steps a seed draws again and again, always so that its connections can follow, and a model of them.
class ChangeoverPlan {
 public:
  enum class Replies : uint8_t { none, as_they_come, in_order };

  struct Step {
    enum class Kind : uint8_t { forward, reply, copy, mirror, set, delay, limit };

    Kind kind;
    char takes = 0;      // the first byte of the messages that pass its `when`; 0 if it has none
    std::string text{};  // its upstream, or what it appends
  };
  using Steps = std::vector<Step>;
  using Arrivals = std::multimap<std::string, std::string>;  // by upstream, or "client"

  // Each kind has a forward of its own, with two upstreams to choose from. That of the first takes all that is left.
  static constexpr std::string_view kKinds = "abcr";

  explicit ChangeoverPlan(Random& random);
  void revise(Random& random);  // adds a version of the requests' steps, the replies', both or neither
  std::string config() const;   // of the latest

  std::vector<std::string> upstreams() const;
  static std::string address_of(const std::string& upstream);
  // A client in `connection` mode keeps its server, so both of that forward's upstreams go by one name.
  std::string name_in_model(const std::string& upstream) const;
  // What these versions make of a message and its reply.
  Arrivals arrivals(const std::string& message, size_t requests_version, size_t replies_version) const;

  size_t workers;
  Replies replies;
  std::vector<Steps> request_versions;
  std::vector<Steps> reply_versions;

 private:
  Steps draw_requests(Random& random) const;
  Steps draw_replies(Random& random) const;
  std::string yaml_of(const Steps& steps) const;

  std::map<char, std::string> options_;  // of the steps whose upstreams' names start with this
  bool has_one_source_;                  // of replies, which in `connection` mode are then not cut
  bool must_cut_ = false;
};

}  // namespace culvert::sim
