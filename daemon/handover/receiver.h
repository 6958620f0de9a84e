#pragma once

#include "daemon/engine/event_loop.h"
#include "daemon/handover/channel.h"

// The new engine's side of an upgrade. All of these throw with the cause, which the caller sends as a Refusal.
namespace culvert::handover {

// Once the configuration is loaded.
Sockets receive_sockets(Channel& channel);

// Once the runtime is built, on a thread of its own. `start_accepting` is called on the loop's. When this returns, the
// engine is the serving one.
Finish take_over(Channel& channel, const Ready& ready, EventLoop& loop, Runtime& runtime,
                 const EventLoop::Task& start_accepting);

}  // namespace culvert::handover
