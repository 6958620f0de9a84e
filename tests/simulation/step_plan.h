#pragma once

#include <optional>
#include <vector>

#include "core/spec/spec.h"
#include "tests/simulation/random.h"
#include "tests/simulation/tls_layer.h"

namespace culvert::sim {

// A message's first byte is its kind, which is all that a `when` asks for.
inline constexpr Bytes kMessageKinds = "abcdnm";
inline constexpr char kUnansweredKind = 'n';     // under `no_reply`
inline constexpr char kTwiceAnsweredKind = 'm';  // under `last_reply`
inline constexpr char kClosingKind = 'z';

// The upstream of one `forward` or `copy`, which has one server.
struct Destination {
  std::string name() const;
  std::string address() const;
  // What its server says to a request.
  std::vector<std::string> replies_to(const std::string& request) const;

  size_t index = 0;
  bool is_copy = false;
  culvert::Mode mode{};
  Match match{};
  std::optional<uint32_t> connections{};
  char end = '\n';               // of its frames; any other takes an `encode`
  bool has_odd_replies = false;  // `no_reply` and `last_reply`
  TlsVersion tls = TlsVersion::none;
};

struct DrawnStep {
  enum class Kind : uint8_t { forward, reply, drop, close, reset, copy, set, delay, count, limit };

  Kind kind;
  std::string takes{};  // the kinds of message that pass its `when`; empty if it has none
  size_t form = 0;      // of the ways to write that
  size_t destination = 0;
  Duration delay{};
};

// What the steps make of one message.
struct Fate {
  struct Text {
    std::string text;
    Duration delay;
    size_t destination = 0;  // for a reply, its source; kOwn is culvert
  };
  static constexpr size_t kOwn = 99;

  std::vector<Text> sent{};     // to servers
  std::vector<Text> replies{};  // to the client
  size_t counts = 0;
  std::optional<DrawnStep::Kind> closes{};
};

// A listener whose steps a seed draws, what goes wrong meanwhile, and a model of those steps.
struct StepPlan {
  enum class Trouble : uint8_t {
    none,
    outages,  // one-way servers close in order, and refuse for a while
    resets,   // one-way servers reset
    any,      // every server does either, which may end clients
  };

  static StepPlan draw(Random& random);
  std::string config() const;
  Fate fate_of(const std::string& message) const;
  bool takes_turns(size_t source) const;  // its replies come in the order of the requests, among all that do

  std::vector<DrawnStep> requests{};
  std::vector<DrawnStep> replies{};
  std::vector<Destination> destinations{};
  size_t workers = 1;
  size_t queue_size = 0;
  TlsVersion client_tls = TlsVersion::none;
  Trouble trouble = Trouble::none;
  bool upgrades = false;
};

}  // namespace culvert::sim
