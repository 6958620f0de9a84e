// Where `connections` leaves fewer links to an address than there are pools that need one, they pass a link between
// them. Otherwise each would close it for the next, which few devices bear.

#include <algorithm>

#include "core/outlet/pool.h"

namespace culvert {
namespace {

WireProtocol at_any_length(WireProtocol wire) {
  if (wire.replies) wire.replies->max_length = 0;
  return wire;
}

}  // namespace

bool Pool::can_lend_to(const Pool& other) const {
  if (&other == this || wire_.one_way || login_ != other.login_ || !other.config_) return false;
  const UpstreamSpec& own = *view().spec;
  const UpstreamSpec& theirs = *other.view().spec;
  const bool dials_alike =
      upstream_ == other.upstream_ ||
      (!own.link && !theirs.link && own.source_ip == theirs.source_ip && !other.view().has_max_connections());
  return dials_alike && !own.tls && !theirs.tls && context.phase != WorkerPhase::migrating && other.is_at_home_ &&
         at_any_length(wire_) == at_any_length(other.wire_);
}

bool Pool::ask_for_link(const Server& server) {
  for (const auto& [key, holder] : context.pools) {
    if (!holder->can_lend_to(*this)) continue;
    for (const auto& owned : holder->links_.links()) {
      auto& link = static_cast<SharedLink&>(*owned);
      if (link.server().hash != server.hash || !link.takes_frames()) continue;
      // Each gets a request in, so that the link does not just go to and fro.
      const bool has_had_turn = link.is_up() && (link.is_used_since_arrival() || !holder->has_waiting_clients());
      if (has_had_turn && !link.borrower) {
        link.borrower = this;
        holder->wake();
      }
      return true;
    }
  }
  return false;
}

void Pool::lend_links() {
  if (wire_.one_way) return;
  for (size_t index = links_.links().size(); index-- > 0;) {
    auto& link = static_cast<SharedLink&>(*links_.links()[index]);
    if (!link.borrower || (link.state() == Link::State::open && !link.is_idle())) continue;
    const auto is_borrower = [wanted = std::exchange(link.borrower, nullptr)](const auto& entry) {
      return entry.second == wanted;
    };
    const auto found = std::ranges::find_if(context.pools, is_borrower);
    if (found == context.pools.end() || link.state() != Link::State::open) continue;
    Pool& borrower = *found->second;
    const std::optional<size_t> member = links_.view().servers.index_of(link.server());
    if (!member || !can_lend_to(borrower) || !borrower.has_waiting_clients()) continue;
    const std::shared_ptr<Server> server = links_.view().servers[*member].server;

    SharedLinkRecord record;
    record.quiet_until = link.quiet_until;
    record.session = link.save_session();
    link.save_requests(record);
    record.link = links_.save(link).value();
    // It will not arrive at this upstream's server, which need keep no place for it.
    if (upstream_ != borrower.upstream_) ServerRef::arrived(server);
    borrower.restore(record, [](uint64_t /*connection*/) { return nullptr; });
    borrower.serve_clients();
  }
}

}  // namespace culvert
