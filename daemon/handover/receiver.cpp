#include "daemon/handover/receiver.h"

#include "config/config.h"
#include "core/runtime/runtime.h"

namespace culvert::handover {

Sockets receive_sockets(Channel& channel) {
  channel.expect<Hello>();
  channel.send(Loaded{CULVERT_VERSION});
  return channel.expect<Sockets>();
}

Finish take_over(Channel& channel, const Ready& ready, EventLoop& loop, Runtime& runtime,
                 const EventLoop::Task& start_accepting) {
  channel.send(ready);
  std::vector<RouteRef> routes;
  Done done;
  while (true) {
    Message message = channel.receive(routes);
    if (std::holds_alternative<Accept>(message)) {
      loop.call(start_accepting);
    } else if (const auto* sent = std::get_if<Routes>(&message)) {
      for (const std::string& excerpt : sent->excerpts) {
        const Spec spec = config::load_excerpt(excerpt);
        routes.push_back(loop.call([&] { return runtime.revive_route(spec); }));
      }
    } else if (auto* offer = std::get_if<Offer>(&message)) {
      channel.send(Received{});
      channel.expect<Commit>();
      loop.call([&] {
        runtime.adopt(std::move(offer->batch));
        runtime.ping();  // or batches could pile up before a busy worker, standing still
      });
      done.longest_pause = std::max(done.longest_pause, Clock::now() - offer->frozen);
    } else if (auto* finish = std::get_if<Finish>(&message)) {
      channel.send(done);
      channel.expect<Commit>();
      return std::move(*finish);
    } else {
      throw Channel::out_of_turn(message);
    }
  }
}

}  // namespace culvert::handover
