#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "core/migration/engine_state.h"
#include "core/runtime/dns_answer.h"
#include "core/spec/dns_spec.h"

namespace culvert {

// Keeps names resolved, on the thread that runs `io`, without ever blocking it. A name is a host's, or srv:NAME.
class Resolver {
 public:
  using Answer = DnsAnswer;
  using Changed = std::function<void(const std::string& name)>;
  using Failing = std::function<std::set<std::string>()>;

  // `changed` is posted, never called from within a method. `failing` gives the names whose servers are all down, which
  // are asked for again early. It is called after follow(), a change or look_for_outages(), and then every second
  // until it gives none.
  Resolver(boost::asio::io_context& io, Changed changed, Failing failing = {});
  ~Resolver();

  // Follows just these names from now on, and asks for each. A name already followed keeps its answer meanwhile.
  void follow(const std::vector<std::string>& names, const DnsSpec& settings);

  // Gives the followed names the answers that an earlier process knew, until a lookup replaces them.
  void seed(const EngineState& state);

  // Says that a server may have gone down.
  void look_for_outages();

  const Answer& answer(const std::string& name) const;

 private:
  class Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace culvert
