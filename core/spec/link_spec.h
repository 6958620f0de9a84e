#pragma once

#include "core/base/time.h"
#include "core/spec/field_spec.h"

// An upstream's `link`: what culvert itself says on the connections that clients share, and how long it keeps them.
namespace culvert {

struct ExchangeSpec {
  TemplateSpec send{};   // a message; with none, the server speaks first
  std::string expect{};  // with none, no answer is awaited

  bool operator==(const ExchangeSpec&) const = default;
};

struct HeartbeatSpec : ExchangeSpec {
  Duration every = kOff;

  bool operator==(const HeartbeatSpec&) const = default;
};

struct UnsolicitedSpec {
  ConditionSpec when{};
  TemplateSpec reply{};  // with none, the message is dropped

  bool operator==(const UnsolicitedSpec&) const = default;
};

struct LinkSpec {
  std::vector<ExchangeSpec> open{};
  std::optional<HeartbeatSpec> heartbeat{};
  std::vector<UnsolicitedSpec> unsolicited{};
  std::optional<uint64_t> max_requests{};
  Duration max_age = kOff;
  Duration idle_timeout = kOff;

  bool operator==(const LinkSpec&) const = default;
};

}  // namespace culvert
