#include "daemon/handover/receiver.h"

#include "config/config.h"
#include "core/runtime/runtime.h"

namespace culvert::handover {

Sockets Receiver::receive_sockets() {
  predecessor_ = {.pid = channel_.creator(), .version = channel_.expect<Hello>().release};
  channel_.send(Loaded{CULVERT_VERSION});
  return channel_.expect<Sockets>();
}

void Receiver::take_over(Runtime& runtime, Ready ready, Hooks hooks) {
  thread_ = std::jthread([this, &runtime, ready, hooks = std::move(hooks)](std::stop_token stop) {
    channel_.set_stop_token(std::move(stop));
    try {
      channel_.send(ready);
      loop_.post([this, &runtime, hooks, finish = receive_connections(runtime)] {
        thread_.join();
        channel_.close();
        log::debug("upgrade: this engine has taken over");
        runtime.add_totals(finish.totals);
        hooks.succeeded(finish.service);
      });
    } catch (const std::exception& error) {
      loop_.post([this, hooks, cause = std::string(error.what())] {
        thread_.join();
        hooks.failed();
        refuse(cause);
      });
    }
  });
}

void Receiver::refuse(const std::string& cause) {
  channel_.send(Refusal{cause});
  channel_.close();
}

Finish Receiver::receive_connections(Runtime& runtime) {
  std::vector<RouteRef> routes;
  Done done;
  while (true) {
    Message message = channel_.receive(routes);
    if (std::holds_alternative<Accept>(message)) {
      loop_.call([&] { runtime.set_accepting(true); });
    } else if (const auto* sent = std::get_if<Routes>(&message)) {
      for (size_t index = 0; index < sent->excerpts.size(); ++index) {
        const LoadedSpec spec = config::load_excerpt(sent->excerpts[index]);
        routes.push_back(loop_.call([&] { return runtime.revive_route(spec, sent->key_of(index)); }));
      }
    } else if (auto* offer = std::get_if<Offer>(&message)) {
      channel_.send(Received{});
      channel_.expect<Commit>();
      loop_.call([&] { runtime.adopt(std::move(offer->batch)); });
      runtime.wait_for_workers();  // or batches could pile up before a busy worker, standing still
      done.longest_pause = std::max(done.longest_pause, Clock::now() - offer->frozen);
    } else if (auto* finish = std::get_if<Finish>(&message)) {
      channel_.send(done);
      channel_.expect<Commit>();
      finish->service.old_engines.push_back(predecessor_);
      return std::move(*finish);
    } else {
      throw Channel::out_of_turn(message);
    }
  }
}

}  // namespace culvert::handover
