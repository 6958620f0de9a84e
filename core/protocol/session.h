#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/base/bytes.h"

namespace culvert {

// The requests that put a new connection into a client's state. Clients share a connection only if theirs are equal.
using Login = std::vector<std::string>;

// Servers that each have a part of the keys. A shard's number lasts through reloads and upgrades.
class Shards {
 public:
  using Id = uint64_t;
  static constexpr Id kAny = 0;

  virtual Id of(Bytes key) const = 0;
  virtual Id first() const = 0;
  virtual Id first_up() const = 0;

 protected:
  ~Shards() = default;
};

// What becomes of one request.
struct Dispatch {
  enum class Kind : uint8_t {
    wait,     // ask again when a reply has come
    skip,     // it gets no reply
    shared,   // it goes on a connection that is shared
    login,    // the same, under the session's new login(); end_login() gets the reply
    split,    // its parts go on shared connections; join() gets their replies
    own,      // it goes on the client's own connection
    new_own,  // the same, and that must be made now, with the session's login()
    answer,   // `bytes` are its reply
    logout,   // the same, and login() has changed
    quit,     // the same, and the client is then closed
  };

  struct Part {
    Shards::Id shard;
    std::string bytes;
  };

  Kind kind;
  Bytes bytes{};  // these last until the next call of any session on this thread
  Shards::Id shard = Shards::kAny;
  std::span<const Part> parts{};
  bool needs_idle_link = false;  // a login that a server might not answer behind other requests
};

// What a session must know of the outlet that it works for.
struct Situation {
  const Shards* shards = nullptr;  // null if any server can take any request
  bool is_quiet = true;            // no request on a shared connection awaits its reply
  bool has_more = false;           // the client has sent another request behind this one
};

// One client of a protocol whose connections have state, where clients nevertheless share them. It says which requests
// can be shared, and follows the others. It does no I/O.
class Session {
 public:
  virtual ~Session() = default;

  // Takes each request in turn. An empty one stands for those that a step has answered.
  virtual Dispatch dispatch(Bytes request, const Situation& situation) = 0;

  // `follows_sign_on`: the upstream has one of its own, so a new connection may not have the usual settings.
  virtual Login login(bool follows_sign_on) const = 0;
  // Whether an error is what the server itself would have said to this request, and would then have gone on.
  virtual bool is_verdict(Bytes reply) const = 0;
  virtual bool end_login(Bytes reply) = 0;  // says whether it succeeded
  // Takes the replies to the parts of the oldest split request, and appends its own.
  virtual void join(std::span<const std::string> replies, std::string& out) = 0;

  // Takes each frame from the client's own connection, and says whether the client gets it.
  virtual bool hear(Bytes frame) = 0;
  virtual bool needs_own() const = 0;
  virtual bool may_keep_own() const = 0;  // one that is not needed now, for later
  virtual bool may_block() const = 0;     // a reply on it may be long in coming
  virtual size_t own_replies_owed() const = 0;
  // The own connection is gone. Returns how many replies the client is owed, or nothing if it cannot go on.
  virtual std::optional<size_t> end_own() = 0;

  virtual size_t held() const = 0;
  virtual std::string save() const = 0;  // while it is quiet; a part of the hand-over format
};

}  // namespace culvert
