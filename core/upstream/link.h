#pragma once

#include <memory>
#include <optional>

#include "core/stream/channel.h"
#include "core/upstream/upstream.h"

namespace culvert {

// A connection to one of an upstream's servers. It counts as that server's, and tells it of a failed connect.
class Link {
 public:
  struct Failure {
    CloseCause ending;
    bool passes = false;  // a shortage that a short wait may cure
  };

  explicit Link(Actor& actor);
  ~Link();

  void dial(Upstream& upstream, size_t member, const std::optional<ProxiedAddresses>& proxied, Duration keepalive);
  // While is_opening(). After a failure the link can dial again.
  std::optional<Failure> advance_opening();
  void close(bool reset);

  bool is_opening() const { return dial_ != nullptr; }
  bool is_up() const { return server_ && !dial_; }
  bool is_secured_as(const UpstreamSpec& spec) const { return !is_up() || !channel.tls() == !spec.tls; }
  Server* server() const { return server_.get(); }

  // A dial that has only just begun is worth waiting for; an older one is made again by the next process.
  Mobility mobility() const;
  LinkRecord release();
  void adopt(LinkRecord& record, const UpstreamView& view);

  Channel channel;

 private:
  struct Dial;

  void note_failure(const CloseCause& ending);

  std::shared_ptr<Server> server_;
  std::unique_ptr<Dial> dial_;
};

}  // namespace culvert
