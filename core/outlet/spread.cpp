#include "core/outlet/spread.h"

#include <algorithm>

#include "core/connection/connection.h"

namespace culvert {
namespace {

// A link that has this much left after a write is full.
constexpr size_t kFullLink = 64 * kKiB;
constexpr size_t kMostGathered = 64 * kKiB;
constexpr Duration kDealRetry = 100ms;
constexpr Duration kLoadSampleLife = 1ms;

void pass_on(FrameQueue& replies, Connection& connection) {
  connection.take_replies(replies.view());
  replies.clear();
}

}  // namespace

class Spread::Outlet final : public FramedLink, public Sink {
 public:
  // A client's admission pays for one descriptor besides its own.
  Outlet(Connection& connection, FrameQueue& gathered, bool is_first)
      : FramedLink(connection),
        connection_(connection),
        gathered_(gathered),
        capacity_(connection.route().listener->capacity()),
        charge_(is_first ? 0 : 1) {
    capacity_.in_use += charge_;
  }
  ~Outlet() { capacity_.release(charge_); }

  Pause blocked() override { return connection_.replies_blocked(); }

  void take(size_t /*received*/, const RunResult& result) override {
    if (!result.out.sizes.empty() && gathered_.bytes() + result.out.wire.size() <= kMostGathered) {
      gathered_.push(result.out);
    } else if (!result.out.wire.empty()) {
      pass_on(gathered_, connection_);
      connection_.take_replies(result.out);
    }
    if (!result.answer.empty() && !retiring) frames.push(result.answer, 0);
    if (result.bad) bad_reply = connection_.note_bad_frame(Direction::reply, *result.bad);
  }

  void write() {
    if (is_up()) {
      has_written |= !frames.empty();
      frames.write_to(channel);
      if (retiring && frames.empty()) channel.finish(true);
      channel.flush();
    }
    is_full = frames.bytes() >= kFullLink || channel.has_hung_up();
  }

  size_t load() {
    if (connection_.now() >= sampled_ + kLoadSampleLife) {
      sampled_ = connection_.now();
      in_kernel_ = is_up() ? channel.undelivered() : 0;
    }
    return in_kernel_ + frames.bytes();
  }

  bool is_full = false;
  bool has_written = false;
  std::string bad_reply;

 private:
  Connection& connection_;
  FrameQueue& gathered_;
  DescriptorBudget& capacity_;
  size_t charge_;
  TimePoint sampled_{};
  size_t in_kernel_ = 0;
};

Spread::Spread(Connection& connection)
    : connection_(connection), upstream_(*connection.route().upstream), source_key_(connection.origin(upstream_).key) {
  seat_outlets();
}

Spread::~Spread() = default;

Spread::WorkerSlot* Spread::seat_of(const Server& server) {
  const std::optional<size_t> index = view_->servers.index_of(server);
  return index ? &seats_[*index] : nullptr;
}

void Spread::seat_outlets() {
  view_ = upstream_.view(connection_.context.worker);
  seats_.assign(view_->servers.members().size(), {});
  for (const auto& outlet : outlets_) {
    outlet->retiring |= !view_->keeps(*outlet->server()) || !outlet->is_secured_as(*view_->spec);
    if (!outlet->retiring) seat_of(*outlet->server())->outlet = outlet.get();
  }
}

void Spread::review() {
  seat_outlets();
  std::erase_if(outlets_, [this](const auto& outlet) {
    const Server& server = *outlet->server();
    const std::optional<CloseReason> reason = view_->evicts(server, connection_.now());
    if (reason) {
      lose(*outlet, name_of(*reason));
      return true;
    }
    if (outlet->retiring && outlet->is_opening()) {
      vacate(*outlet, server);
      return true;
    }
    // A server that fails its check may only be slow, and a close would cost it what it has not yet read.
    if (view_->fails_checks(server)) waiting_.take_over_unbegun(outlet->frames);
    return false;
  });
  connection_.wake();
}

void Spread::advance() {
  std::erase_if(outlets_, [this](const auto& outlet) { return !advance(*outlet); });
  pass_on(gathered_, connection_);
  write();
  if (!waiting_.empty()) {
    waiting_.pop(deal(waiting_.view()));
    write();
  }
}

bool Spread::advance(Outlet& outlet) {
  if (outlet.is_opening()) {
    WorkerSlot* slot = seat_of(*outlet.server());
    if (outlet.advance_opening()) {
      if (slot)
        *slot = {.outlet = slot->outlet == &outlet ? nullptr : slot->outlet, .rests_until = outlet.rest_until()};
      waiting_.take_over(outlet.frames);
      return false;
    }
    if (outlet.is_opening()) return true;
  }
  if (connection_.wants_replies()) {
    outlet.read_replies(connection_.route(), outlet);
  } else {
    outlet.channel.flush();
    outlet.channel.discard();
    if (outlet.channel.input() != InputState::open) outlet.replies.end();
  }
  if (!outlet.replies.over()) {
    // It has stopped reading, but replies of its are still on their way to the client.
    if (outlet.channel.failed()) vacate(outlet, *outlet.server());
    return true;
  }
  const bool is_cut_short = outlet.frames.is_inside_frame() || outlet.channel.backlog() > 0;
  if (!outlet.bad_reply.empty()) {
    lose(outlet, outlet.bad_reply);
  } else if (outlet.channel.failed()) {
    const CloseCause failure = outlet.channel.failure(Party::server);
    lose(outlet, failure.detail.empty() ? "it reset the connection" : failure.detail);
  } else if (!outlet.channel.is_finished()) {
    lose(outlet, "it closed the connection");
  }
  outlet.close(is_cut_short);
  return false;
}

void Spread::lose(Outlet& outlet, std::string_view cause) {
  const Server& server = *outlet.server();
  if (outlet.has_written) {
    log::warn(
        "connection {}: lost server {} of upstream {} ({}); messages already sent to it may be lost, the rest go "
        "to other servers",
        connection_.id(), server.name, upstream_.name, cause);
  }
  vacate(outlet, server);
}

// Its frames go, whole, ahead of any that came later.
void Spread::vacate(Outlet& outlet, const Server& server) {
  if (WorkerSlot* slot = seat_of(server)) {
    if (slot->outlet == &outlet) slot->outlet = nullptr;
    slot->rests_until = outlet.rest_until();
  }
  outlet.retiring = true;
  waiting_.take_over(outlet.frames);
}

Pause Spread::blocked() const {
  if (waiting_.empty()) return Pause::none;
  return std::ranges::any_of(outlets_, &Outlet::is_up) ? Pause::backlog : Pause::connecting;
}

void Spread::take(const Batch& requests) {
  const Batch rest = tail_of(requests, deal(requests));
  for (size_t index = 0, at = 0; index < rest.sizes.size(); at += rest.sizes[index++]) {
    waiting_.push(rest.wire.substr(at, rest.sizes[index]), rest.keys.empty() ? source_key_ : rest.keys[index]);
  }
  write();
}

// Stops at the first frame that no server can take, and says how many went before it.
size_t Spread::deal(const Batch& frames) {
  const TimePoint now = connection_.now();
  const Tier tier = view_->tier(now);
  const bool waits_for_full = view_->spec->balance == Balance::hash;
  const auto accepts = [&](size_t member) {
    const WorkerSlot& slot = seats_[member];
    const bool is_usable = slot.outlet ? waits_for_full || !slot.outlet->is_full
                                       : now >= slot.rests_until && (waits_for_full || may_open());
    return is_usable && view_->servers.serves(member, tier, now);
  };
  const auto load = [&](size_t member) { return seats_[member].outlet ? seats_[member].outlet->load() : 0; };

  RotationCursor turns(upstream_.rotation, frames.sizes.size());
  const char* frame = frames.wire.data();
  for (size_t index = 0; index < frames.sizes.size(); frame += frames.sizes[index++]) {
    const uint64_t key = frames.keys.empty() ? source_key_ : frames.keys[index];
    const std::optional<size_t> member = view_->pick(turns, key, accepts, load);
    Outlet* outlet = !member ? nullptr : seats_[*member].outlet ? seats_[*member].outlet : open(*member);
    if (!outlet || outlet->is_full) {
      connection_.wake_at(now + kDealRetry);
      return index;
    }
    outlet->frames.push({frame, frames.sizes[index]}, key);
  }
  return frames.sizes.size();
}

bool Spread::may_open() const {
  if (outlets_.empty() || connection_.route().listener->capacity().has_spare()) return true;
  if (connection_.context.local_faults.allows(connection_.now())) {
    log::warn("upstream {}: near the descriptor limit, so clients keep to the servers that they have", upstream_.name);
  }
  return false;
}

Spread::Outlet* Spread::open(size_t member) {
  if (!may_open()) return nullptr;
  Outlet& outlet = *outlets_.emplace_back(std::make_unique<Outlet>(connection_, gathered_, outlets_.empty()));
  seats_[member].outlet = &outlet;
  outlet.dial(upstream_, member, connection_.origin(upstream_).proxied, connection_.route().settings.keepalive);
  connection_.wake();
  return &outlet;
}

void Spread::write() {
  const bool is_last = is_finished_ && waiting_.empty();
  if (is_last) std::ranges::for_each(seats_, [](WorkerSlot& slot) { slot.outlet = nullptr; });
  for (const auto& outlet : outlets_) {
    outlet->retiring |= is_last;
    outlet->write();
  }
}

void Spread::finish(bool /*close_notify*/) {
  if (!std::exchange(is_finished_, true)) write();
}

size_t Spread::undelivered() const {
  size_t bytes = waiting_.bytes();
  for (const auto& outlet : outlets_)
    bytes += outlet->frames.bytes() + (outlet->is_up() ? outlet->channel.undelivered() : 0);
  return bytes;
}

// Whatever became of the client, a server that has only whole frames gets them to the end.
void Spread::close(bool /*reset*/) {
  for (const auto& outlet : outlets_) {
    const bool is_whole = outlet->is_up() && !outlet->frames.is_inside_frame() && outlet->channel.backlog() == 0;
    if (is_whole) {
      outlet->channel.finish(true);
      outlet->channel.flush();
    }
    outlet->close(!is_whole);
  }
}

size_t Spread::held() const {
  size_t bytes = waiting_.held();
  for (const auto& outlet : outlets_) bytes += outlet->held();
  return bytes;
}

Mobility Spread::mobility() const {
  Mobility least = Mobility::now;
  for (const auto& outlet : outlets_) least = std::max(least, outlet->mobility());
  return least;
}

void Spread::save(ConnectionRecord& record) {
  for (const auto& outlet : outlets_) {
    if (outlet->is_up()) {
      record.links.push_back(outlet->release());
    } else {
      waiting_.take_over(outlet->frames);
      outlet->close(false);
    }
  }
  record.waiting = waiting_.save();
}

void Spread::restore(ConnectionRecord& record) {
  waiting_.restore(record.waiting);
  for (LinkRecord& link : record.links) {
    Outlet& outlet = *outlets_.emplace_back(std::make_unique<Outlet>(connection_, gathered_, outlets_.empty()));
    outlet.adopt(link, *view_);
    outlet.has_written = true;
  }
  seat_outlets();
}

}  // namespace culvert
