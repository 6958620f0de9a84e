#include "core/runtime/acceptor.h"

#include <algorithm>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <cassert>

#include "core/base/text.h"
#include "core/net/socket_options.h"

namespace culvert {
namespace {

constexpr int kAcceptsPerTurn = 64;
constexpr int kLongestBacklog = 65536;
constexpr Duration kShortagePause = 50ms;

}  // namespace

// A source, which is either awaited or in `paused_`.
struct Acceptor::Watch {
  explicit Watch(boost::asio::io_context& io) : readable(io) {}
  ~Watch() { readable.release(); }

  AcceptSource source;
  boost::asio::posix::stream_descriptor readable;  // borrows the source's descriptor
  // A client inherits the options that the listening socket has when it connects. Those in the backlog may be older
  // than ours, as is the one for which systemd starts the service.
  bool has_early_clients = true;
};

void Acceptor::set_sources(const std::vector<AcceptSource>& sources) {
  assert(is_boss_thread());
  auto earlier = std::exchange(watches_, {});
  has_several_listeners_ = std::ranges::any_of(sources, [&sources](const AcceptSource& source) {
    return source.frontend->listener != sources.front().frontend->listener;
  });
  for (const AcceptSource& source : sources) {
    auto known = earlier.extract(source.sockets->readable());
    const auto watch = known ? std::move(known.mapped()) : std::make_shared<Watch>(io_);
    if (!known) paused_.push_back(watch);
    watch->source = source;
    watch->has_early_clients = true;
    watches_.emplace(source.sockets->readable(), watch);
  }
  // Clients in a backlog believe that they are connected, and a close would reset them.
  for (; !earlier.empty(); earlier.erase(earlier.begin())) accept_from(*earlier.begin()->second, kLongestBacklog);
  resume();
}

void Acceptor::set_accepting(bool accepting) {
  assert(is_boss_thread());
  is_accepting_ = accepting;
  resume();
}

void Acceptor::resume() {
  assert(is_boss_thread());
  if (!is_accepting_) return;
  for (const auto& paused : std::exchange(paused_, {})) {
    if (const auto watch = paused.lock()) await(watch);
  }
}

void Acceptor::await(const std::shared_ptr<Watch>& watch) {
  boost::system::error_code error;
  if (!watch->readable.is_open()) watch->readable.assign(watch->source.sockets->readable(), error);
  if (error) return back_off(watch, error.value());
  watch->readable.async_wait(boost::asio::posix::descriptor_base::wait_read,
                             [this, weak = std::weak_ptr(watch)](const boost::system::error_code&) {
                               if (const auto ready = weak.lock()) serve(ready);
                             });
}

void Acceptor::serve(const std::shared_ptr<Watch>& watch) {
  assert(is_boss_thread());
  if (!is_accepting_) return paused_.push_back(watch);
  const Frontend& frontend = *watch->source.frontend;
  const int error = accept_from(*watch, kAcceptsPerTurn);
  if (error != 0 && error != EAGAIN) return back_off(watch, error);
  if (has_room(frontend)) return await(watch);

  // Asking first and looking again leaves no moment in which the last connection could end unnoticed.
  budget_.awaited = true;
  if (has_room(frontend)) return await(watch);
  paused_.push_back(watch);
  if (shortages_.allows(Clock::now())) {
    log::warn("listener {}: at max_connections or the descriptor limit; new clients wait in the backlog",
              frontend.spec->name);
  }
}

// Returns the error that ended the round, if one did.
int Acceptor::accept_from(Watch& watch, int most) {
  const AcceptSource& source = watch.source;
  const Frontend& frontend = *source.frontend;
  int error = 0;
  for (int count = 0; is_accepting_ && count < most && error == 0 && has_room(frontend); ++count) {
    SocketAddress peer;
    Descriptor socket = source.sockets->accept(peer);
    if (socket) {
      if (watch.has_early_clients) {
        set_no_delay(socket.get());
        set_keep_alive(socket.get(), frontend.spec->connection.keepalive);
      }
      clients_.push_back({.id = next_id_++,
                          .socket = std::move(socket),
                          .client = peer.endpoint(),
                          .frontend = source.frontend,
                          .admission = {frontend.listener, frontend.descriptors}});
    } else if (errno != ECONNABORTED) {
      error = errno;
    }
  }
  if (error == EAGAIN) watch.has_early_clients = false;
  workers_.deal(clients_);
  return error;
}

bool Acceptor::has_room(const Frontend& frontend) const {
  const size_t connections = frontend.listener->connections();
  return budget_.has_room(frontend.descriptors, connections * frontend.descriptors, has_several_listeners_) &&
         connections < frontend.spec->max_connections.value_or(SIZE_MAX);
}

// The socket stays readable while accepting fails, so only time can say when to try again.
void Acceptor::back_off(const std::shared_ptr<Watch>& watch, int error) {
  paused_.push_back(watch);
  const TimePoint now = Clock::now();
  if (shortages_.allows(now)) {
    log::warn("listener {}: cannot accept for now: {}", watch->source.frontend->spec->name, error_text(error));
  }
  if (retry_.expiry() > now) return;
  retry_.expires_at(now + kShortagePause);
  retry_.async_wait([this](const boost::system::error_code& cancelled) {
    if (!cancelled) resume();
  });
}

}  // namespace culvert
