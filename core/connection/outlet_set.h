#pragma once

#include <boost/container/flat_map.hpp>

#include "core/connection/reply_sequencer.h"
#include "core/connection/route.h"
#include "core/outlet/outlet.h"

namespace culvert {

// The outlets that one client has opened, taken together. Most clients have one, and pay for no more.
class OutletSet {
 public:
  // Opens it if need be.
  Outlet& get(OutletClient& client, const OutletConfig& config) {
    return first_ && &first_->config() == &config ? *first_ : get_other(client, config);
  }

  bool has(const OutletConfig& config) const {
    return (first_ && &first_->config() == &config) || (rest_ && rest_->outlets.contains(config.index));
  }

  template <class Visit>
  void each(const Visit& visit) const {
    if (first_) visit(*first_);
    if (!rest_) return;
    // By position, since a reply may open the outlet of its `copy` meanwhile. One may then be visited twice.
    for (size_t index = 0; index < rest_->outlets.size(); ++index) visit(*rest_->outlets.nth(index)->second);
  }

  void order_replies() { rest().sequencer = std::make_unique<ReplySequencer>(); }
  ReplySequencer* sequencer() const { return rest_ ? rest_->sequencer.get() : nullptr; }

  // The socket of a raw outlet, which is the only source of replies if there is one.
  Channel* channel() const { return first_ ? first_->channel() : nullptr; }

  // A `copy` in the reply pipeline goes on until the replies end, and every other outlet until the requests do.
  void finish(Direction ended, bool close_notify) const;

  Pause blocked() const;
  Pause reply_copies_blocked() const;
  bool await_server() const;
  bool have_replied() const;    // those that answer
  bool have_delivered() const;  // once they have replied, nothing is left to do
  size_t undelivered() const;
  size_t held() const;
  std::string name() const { return first_ ? first_->name() : std::string(); }
  Placement placement() const;

 private:
  struct Rest {
    boost::container::flat_map<uint32_t, std::unique_ptr<Outlet>> outlets;
    std::unique_ptr<ReplySequencer> sequencer;
  };

  Rest& rest();
  Outlet& get_other(OutletClient& client, const OutletConfig& config);

  std::unique_ptr<Outlet> first_;
  std::unique_ptr<Rest> rest_;
};

}  // namespace culvert
