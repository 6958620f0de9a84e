#include "core/outlet/own_connection.h"

#include "core/outlet/session_link.h"

namespace culvert {

bool OwnConnection::is_reusable() const {
  return !have_servers_changed_ && !channel_.can_read() && !channel_.has_hung_up() && !channel_.is_finished() &&
         !has_failed() && !has_replied();
}

// A loop of transactions must not stay with a server that has been replaced.
void OwnConnection::review() {
  have_servers_changed_ = true;
  FramedDedicated::review();
}

LinkPolicy OwnConnection::dial_policy() const {
  LinkPolicy policy = FramedDedicated::dial_policy();
  policy.only_server = shard_;
  policy.make_link = [this](LinkSet& set) { return std::make_unique<SessionLink>(set, rules_); };
  policy.refused_login = [this](const Server& /*server*/, Bytes reply) { refusal_ = reply; };
  return policy;
}

void OwnConnection::deliver(const Batch& replies) {
  Batch rest = replies;
  for (Bytes wire = replies.wire; const uint32_t& size : replies.sizes) {
    if (!session_.hear(wire.substr(0, size))) {
      const size_t before = &size - rest.sizes.data();
      FramedDedicated::deliver(head_of(rest, before));
      rest = tail_of(rest, before + 1);
    }
    wire.remove_prefix(size);
  }
  FramedDedicated::deliver(rest);
}

}  // namespace culvert
