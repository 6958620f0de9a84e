#include "core/outlet/own_connection.h"

#include "core/outlet/session_link.h"

namespace culvert {

LinkPolicy OwnConnection::dial_policy() const {
  LinkPolicy policy = FramedDedicated::dial_policy();
  policy.only_server = shard_;
  policy.make_link = [this](LinkSet& set) { return std::make_unique<SessionLink>(set, rules_); };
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
