#pragma once

#include <boost/container/flat_map.hpp>

#include "core/connection/reply_sequencer.h"
#include "core/connection/route.h"
#include "core/outlet/outlet.h"

namespace culvert {

// The outlets that one client has opened, taken together. Most clients have one, and pay for no more.
//
// Each has a number, which is its index in the client's route. One that a reload has taken out of the route is retired:
// it gets a higher number and no more messages, and stays until it has delivered and replied.
class OutletSet {
 public:
  static constexpr uint32_t kFirstRetired = uint32_t{1} << 31;
  static bool is_retired(uint32_t number) { return number >= kFirstRetired; }

  // Opens it if need be.
  Outlet& get(OutletClient& client, const OutletConfig& config) {
    return first_ && &first_->config() == &config ? *first_ : get_other(client, config);
  }

  bool has(const OutletConfig& config) const { return find(config.index) != nullptr; }
  uint32_t number_of(const OutletConfig& config) const {
    const Earlier* earlier = find_earlier(config);
    return earlier ? earlier->number : config.index;
  }
  bool has_retired(const Outlet& outlet) const { return is_retired(number_of(outlet.config())); }
  bool has_retired() const { return rest_ && !rest_->outlets.empty() && is_retired(rest_->outlets.rbegin()->first); }

  template <class Visit>
  void each(const Visit& visit) const {
    if (first_) visit(*first_);
    if (!rest_) return;
    // By position, since a reply may open the outlet of its `copy` meanwhile. One may then be visited twice.
    for (size_t index = 0; index < rest_->outlets.size(); ++index) visit(*rest_->outlets.nth(index)->second);
  }

  void order_replies() {
    if (!sequencer()) rest().sequencer = std::make_unique<ReplySequencer>();
  }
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

  // Makes the replies that an outlet owes take their turn before any later ones.
  void expect_owed_replies(uint32_t number);
  void follow(const RouteChange& change);
  // Whether wind_down() may have something to do.
  bool has_leftovers(const Route& route) const { return has_retired() || (sequencer() && !route.orders_replies); }
  // Finishes the retired outlets, and forgets those that are done. Returns whether new messages must wait, lest they
  // overtake older ones on the way to the same upstream, or keep the client from the worker that those need. No event
  // tells when that is over.
  bool wind_down(const Route& route);

  void save(ConnectionRecord& record) const;
  void restore(OutletClient& client, const Route& route, ConnectionRecord& record);

 private:
  using Outlets = boost::container::flat_map<uint32_t, std::unique_ptr<Outlet>>;

  // An outlet that still runs under an earlier route: it is retired, keeps a server of another upstream, or reads its
  // replies in another way than a new one would.
  struct Earlier {
    std::shared_ptr<const Route> route;
    const OutletConfig* config;
    uint32_t number;
  };

  struct Rest {
    std::vector<Earlier> earlier;
    Outlets outlets;  // by number
    std::unique_ptr<ReplySequencer> sequencer;
    bool awaits_retired = false;
  };

  const Earlier* find_earlier(const OutletConfig& config) const {
    if (!rest_) return nullptr;
    const auto found = std::ranges::find(rest_->earlier, &config, &Earlier::config);
    return found == rest_->earlier.end() ? nullptr : &*found;
  }

  Rest& rest();
  Outlet* find(uint32_t number) const;
  Outlet& get_other(OutletClient& client, const OutletConfig& config);
  Outlet& add(uint32_t number, std::unique_ptr<Outlet> outlet);
  uint32_t first_unused_number() const;

  std::unique_ptr<Rest> rest_;
  std::unique_ptr<Outlet> first_;  // never a retired one; it may need a route that `rest_` keeps
};

}  // namespace culvert
