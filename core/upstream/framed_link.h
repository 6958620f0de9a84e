#pragma once

#include "core/connection/route.h"
#include "core/stream/flow.h"
#include "core/stream/frame_queue.h"
#include "core/upstream/link.h"

namespace culvert {

// A link that carries whole frames both ways, so that it can be replaced between two of them.
class FramedLink : public Link {
 public:
  // How long a server is left alone after a link to it has failed, so that failing cannot become a loop.
  static constexpr Duration kRest = 500ms;

  explicit FramedLink(Actor& actor) : Link(actor), born_(actor.now()) {}

  // Passes the whole replies of one read to `sink`.
  void read_replies(const Route& route, Sink& sink) {
    channel.flush();
    if (!replies.has_work(&channel)) return;
    Actor& actor = channel.actor();
    replies.pump(&channel, {actor, *route.cutter, actor.context.workspaces.cutter, sink});
  }

  // When the server may be dialled again, now that this link has ended.
  TimePoint rest_until() const { return is_up() ? born_ + kRest : channel.actor().now() + kRest; }
  size_t held() const { return channel.held() + frames.held() + replies.held(); }

  LinkRecord release() {
    LinkRecord record = Link::release();
    record.frames = frames.save();
    record.replies = replies.save(channel.actor().now());
    record.retiring = retiring;
    frames.clear();
    return record;
  }

  void adopt(LinkRecord& record, const UpstreamView& view) {
    Link::adopt(record, view);
    frames.restore(record.frames);
    replies.restore(record.replies, channel.actor().now());
    retiring = record.retiring;
  }

  FrameQueue frames;
  Flow replies;
  bool retiring = false;  // it takes no more frames, and closes once the server has dealt with the last

 private:
  TimePoint born_;
};

}  // namespace culvert
