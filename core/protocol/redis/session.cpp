#include "core/protocol/redis/session.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <list>
#include <utility>

#include "core/protocol/redis/own_state.h"
#include "core/protocol/redis/split.h"

namespace culvert::redis {
namespace {

using Kind = Dispatch::Kind;

constexpr Bytes kOk = "+OK\r\n";
constexpr Bytes kAborted = "-EXECABORT Transaction discarded because of previous errors.\r\n";
// It lacks its key, so the server discards the transaction that it is in.
constexpr Bytes kFailingCommand = "*1\r\n$3\r\nGET\r\n";
// How servers refuse AUTH, HELLO and SELECT for what they say.
constexpr auto kVerdicts = std::to_array<Bytes>(
    {"-WRONGPASS", "-NOAUTH", "-NOPROTO", "-ERR AUTH", "-ERR Client sent AUTH", "-ERR invalid", "-ERR DB index",
     "-ERR value is", "-ERR Protocol version", "-ERR SELECT", "-ERR unknown command"});
constexpr size_t kMostKeptScratch = 64 * kKiB;

// What a Dispatch points into.
struct DispatchMemory {
  std::string bytes;
  std::string key;
  std::vector<Argument> keys;
  std::vector<Shards::Id> shards;
  std::vector<Dispatch::Part> parts;
};

thread_local DispatchMemory dispatch_memory;

// One command, as the session sees it.
struct Call {
  Role role() const { return request ? request->command->role : Role::keep; }
  size_t arguments() const { return request->arguments.count(); }
  Bytes name() const { return request ? request->command->name : "a command that culvert does not know"; }
  bool is_bare(Role wanted) const { return role() == wanted && arguments() == 0; }

  bool needs_own() const { return role() >= Role::block && (role() != Role::may_block || request->blocks()); }
  // Since Redis 7.2, a wrong password gets no reply at all while the server has other replies for that connection.
  bool may_have_password() const { return role() == Role::auth || (role() == Role::hello && arguments() > 3); }
  // Any connection with the client's login has the answer.
  bool is_about_client() const { return role() >= Role::auth && role() <= Role::unwatch; }

  // A server ends the connection that brings it a long inline command.
  Bytes as_array(std::string& out) const {
    if (frame.starts_with('*') && out.empty()) return frame;
    frame.starts_with('*') ? void(out += frame) : append_command(Arguments::of_frame(frame), out);
    return out;
  }

  Bytes frame;
  std::optional<Request> request;
  const Situation& situation;
  DispatchMemory& memory;
};

// Where a command's keys are.
struct Place {
  enum class Reach : uint8_t { none, one, several };

  Reach reach = Reach::none;
  Shards::Id shard = Shards::kAny;
};

Place place_of(const Call& call) {
  if (!call.request) return {};
  auto& [bytes, scratch, keys, shards, parts] = call.memory;
  const Shards& servers = *call.situation.shards;
  if (call.request->command->more_keys == kNoMore) {
    const std::optional<Argument> key = call.request->first_key();
    return key ? Place{Place::Reach::one, servers.of(hash_tag(key->value(scratch)))} : Place();
  }
  keys.clear();
  shards.clear();
  call.request->append_keys(keys);
  for (const Argument& key : keys) shards.push_back(servers.of(hash_tag(key.value(scratch))));
  if (shards.empty()) return {};
  const bool is_one = std::ranges::count(shards, shards[0]) == std::ssize(shards) && !call.request->has_key_pattern();
  return {is_one ? Place::Reach::one : Place::Reach::several, shards[0]};
}

class RedisSession final : public Session {
 public:
  explicit RedisSession(Bytes saved) {
    if (saved.empty()) return;
    SavedReader reader(saved);
    Identity::Settings settings;
    std::string name;
    each_member(*this, settings, name, reader);
    identity_ = Identity(std::move(settings), std::move(name));
    if (reader.number() != 0) own_ = std::make_unique<OwnState>(reader);
  }

  std::string save() const override {
    SavedWriter writer;
    each_member(*this, identity_.settings(), identity_.name(), writer);
    writer(own_ ? 1 : 0);
    if (own_) own_->save(writer);
    return std::move(writer.bytes);
  }

  Dispatch dispatch(Bytes frame, const Situation& situation) override {
    if (frame.empty()) return note_answered();
    DispatchMemory& memory = dispatch_memory;
    if (memory.bytes.capacity() + memory.keys.capacity() > kMostKeptScratch || !memory.parts.empty()) memory = {};
    memory.bytes.clear();
    const Call call{frame, Request::of(Arguments::of_frame(frame)), situation, memory};
    if (needs_own()) return dispatch_beside_own(call);
    if (call.role() == Role::plain && !situation.shards && !is_refusing_) return share(call, Shards::kAny);
    if (call.role() == Role::quit) return answer(call, kOk, Kind::quit);
    if (call.is_bare(Role::reset)) return reset(call);
    if (is_refusing_) return refuse_in_transaction(call);
    if (call.is_about_client()) return dispatch_about_client(call);
    return situation.shards ? dispatch_to_shard(call) : send(call, Shards::kAny);
  }

  Login login(bool follows_sign_on) const override {
    return (proposed_ ? *proposed_ : identity_).login(follows_sign_on);
  }

  bool is_verdict(Bytes reply) const override {
    // A new user may only lack the right to repeat an earlier SELECT.
    if (reply.starts_with("-NOPERM")) return proposed_->settings().auth == identity_.settings().auth;
    return std::ranges::any_of(kVerdicts, [reply](Bytes start) { return reply.starts_with(start); });
  }

  bool end_login(Bytes reply) override {
    const std::unique_ptr<Identity> proposed = std::move(proposed_);
    if (is_error(reply)) return false;
    change_identity(std::move(*proposed));
    return true;
  }

  void join(std::span<const std::string> replies, std::string& out) override {
    splits_.front().join(replies, out);
    splits_.pop_front();
  }

  bool hear(Bytes frame) override { return own_->hear(frame, identity_); }
  bool needs_own() const override { return own_ && own_->is_needed(); }
  bool may_keep_own() const override { return own_ && !own_->is_stale; }
  bool may_block() const override { return own_ && own_->may_block(); }
  size_t own_replies_owed() const override { return own_ ? own_->replies_owed() : 0; }

  std::optional<size_t> end_own() override {
    const std::unique_ptr<OwnState> own = std::move(own_);
    if (!own) return 0;
    has_lost_write_ |= own->has_written();
    const size_t owed = own->replies_owed();
    // The rest of a transaction that has lost its start would run outside of it.
    is_refusing_ |= own->may_be_in_multi() && owed > 1;
    return own->is_streaming() ? std::nullopt : std::optional(owed);
  }

  size_t held() const override {
    size_t bytes = own_ ? own_->held() : 0;
    for (const Split& split : splits_) bytes += split.held();
    return bytes;
  }

 private:
  // This order is the hand-over format.
  static void each_member(auto& self, auto& settings, auto& name, auto& visit) {
    for (auto* text : {&settings.auth, &settings.protocol, &settings.database, &name}) visit(*text);
    for (auto* flag : {&self.has_shared_write_, &self.has_lost_write_, &self.is_refusing_}) visit(*flag);
  }

  // Culvert's own replies.

  bool is_owed_replies(const Call& call) const { return !call.situation.is_quiet || (own_ && own_->awaits_reply()); }

  Dispatch answer(const Call& call, Bytes reply, Kind kind = Kind::answer) const {
    return is_owed_replies(call) ? Dispatch{Kind::wait} : Dispatch{kind, call.memory.bytes.assign(reply)};
  }

  Dispatch refuse(const Call& call, Bytes cause) {
    if (is_owed_replies(call)) return {Kind::wait};
    note_answered();
    // A client that has not waited for this error takes what follows for a transaction.
    is_refusing_ |= call.role() == Role::multi && call.situation.has_more;
    return answer(call, fmt::format("-ERR {}\r\n", cause));
  }

  Dispatch refuse_place(const Call& call, const Place& place) {
    if (place.reach == Place::Reach::none) {
      return refuse(call, fmt::format("{} names no key, so culvert cannot pick a shard for it", call.name()));
    }
    return refuse(call, fmt::format("{} spans shards; give keys that belong together the same {{tag}}", call.name()));
  }

  Dispatch refuse_in_transaction(const Call& call) {
    if (is_owed_replies(call)) return {Kind::wait};
    is_refusing_ = call.role() != Role::exec && call.role() != Role::discard;
    if (is_refusing_) return answer(call, "-ERR this command is not run, since the MULTI before it failed\r\n");
    return answer(call, call.role() == Role::discard ? kOk : kAborted);
  }

  Dispatch note_answered() {
    if (own_ && own_->may_be_in_multi()) own_->is_doomed = true;
    return {Kind::skip};
  }

  // Who the client is.

  void change_identity(Identity identity) {
    identity_ = std::move(identity);
    if (own_) own_->is_stale = true;
  }

  Dispatch reset(const Call& call) {
    if (is_owed_replies(call)) return {Kind::wait};
    change_identity({});
    has_shared_write_ = has_lost_write_ = is_refusing_ = false;
    return answer(call, "+RESET\r\n", Kind::logout);
  }

  Dispatch dispatch_about_client(const Call& call) {
    if (call.role() == Role::set_info && call.arguments() == 3) return answer(call, kOk);
    if (call.role() == Role::get_name && call.arguments() == 1) {
      std::string reply(!identity_.name().empty() ? "" : identity_.speaks_resp3() ? "_\r\n" : "$-1\r\n");
      if (reply.empty()) append_bulk(identity_.name(), reply);
      return answer(call, reply);
    }
    const Shards::Id shard = call.situation.shards ? call.situation.shards->first_up() : Shards::kAny;
    if (!Identity::is_changed_by(*call.request)) return share(call, shard);
    if (is_owed_replies(call)) return {Kind::wait};
    Identity changed = identity_;
    if (const std::string error = changed.apply(*call.request); !error.empty()) return answer(call, error);
    if (call.role() == Role::set_name) {
      change_identity(std::move(changed));
      return answer(call, kOk);
    }
    proposed_ = std::make_unique<Identity>(std::move(changed));
    append_without_name(*call.request, call.memory.bytes);
    return {Kind::login, call.memory.bytes, shard, {}, call.may_have_password()};
  }

  // Commands for a server.

  Dispatch dispatch_to_shard(const Call& call) {
    const Role role = call.role();
    if (call.is_bare(Role::ping)) return answer(call, "+PONG\r\n");
    if ((role == Role::ping || role == Role::echo) && call.arguments() == 1) {
      std::string reply;
      append_bulk(Arguments(call.request->arguments).next()->value(call.memory.key), reply);
      return answer(call, reply);
    }
    if (role == Role::ping || role == Role::echo || role == Role::info)
      return share(call, call.situation.shards->first());
    const Place place = place_of(call);
    if (place.reach == Place::Reach::one) return send(call, place.shard);
    if (place.reach == Place::Reach::none || (role != Role::gather && role != Role::count))
      return refuse_place(call, place);
    splits_.emplace_back(*call.request->command, call.memory.keys, call.memory.shards, call.memory.parts);
    return {.kind = Kind::split, .parts = call.memory.parts};
  }

  Dispatch send(const Call& call, Shards::Id shard) {
    return call.needs_own() ? send_on_own(call, shard) : share(call, shard);
  }

  Dispatch share(const Call& call, Shards::Id shard) {
    has_shared_write_ |= (call.request->command->flags & kReads) == 0;
    return {Kind::shared, call.as_array(call.memory.bytes), shard};
  }

  Dispatch dispatch_beside_own(const Call& call) {
    if (own_->is_full()) return {Kind::wait};
    if (own_->is_streaming()) return send_on_own(call, own_->shard);
    if (call.role() == Role::quit) return answer(call, kOk, Kind::quit);
    if (call.may_have_password() && own_->awaits_reply()) return {Kind::wait};
    const bool is_keyless =
        call.is_about_client() || call.role() == Role::multi || call.role() == Role::ping || call.role() == Role::echo;
    if (!call.situation.shards || is_keyless) return send_on_own(call, own_->shard);
    const Place place = place_of(call);
    if (place.reach == Place::Reach::one && place.shard == own_->shard) return send_on_own(call, place.shard);
    if (own_->awaits_reply()) return {Kind::wait};
    // A client that only watches keys can use the other shards meanwhile.
    const bool is_bound = own_->may_be_in_multi() || own_->is_kept() || call.needs_own();
    return is_bound ? refuse_place(call, place) : dispatch_to_shard(call);
  }

  Dispatch send_on_own(const Call& call, Shards::Id shard) {
    if (!call.situation.is_quiet) return {Kind::wait};
    const bool is_new = !needs_own() && !(may_keep_own() && own_->shard == shard);
    const bool has_unseen_write = has_shared_write_ || has_lost_write_ || (is_new && own_ && own_->has_written());
    if (call.role() == Role::wait && has_unseen_write && !(own_ && (own_->may_be_in_multi() || own_->is_streaming()))) {
      return refuse(
          call,
          fmt::format("{} cannot see this client's writes, which took another connection; send it once before them",
                      call.name()));
    }
    std::string& out = call.memory.bytes;
    if (is_new) {
      end_own();
      own_ = std::make_unique<OwnState>(shard);
    }
    if (is_new && !identity_.name().empty()) {
      append_command(std::array<Bytes, 3>{"CLIENT", "SETNAME", identity_.name()}, out);
      own_->expect_hidden();
    }
    if (std::exchange(own_->is_doomed, false)) {
      // Its reply could not be told from the client's.
      if (own_->is_streaming()) return {Kind::quit, kAborted};
      out += kFailingCommand;
      own_->expect_hidden();
    }
    own_->expect(call.request, call.frame);
    // The server waits for all writes up to this connection's last.
    has_lost_write_ &= !own_->has_written();
    if (call.is_bare(Role::reset)) has_shared_write_ = has_lost_write_ = false;
    return {is_new ? Kind::new_own : Kind::own, call.as_array(out), shard};
  }

  Identity identity_;
  std::unique_ptr<Identity> proposed_;  // by the command that awaits its reply
  std::unique_ptr<OwnState> own_;
  std::list<Split> splits_;
  bool has_shared_write_ = false;
  bool has_lost_write_ = false;  // on an own connection that is gone
  bool is_refusing_ = false;     // all commands, up to the end of a transaction that could not begin
};

}  // namespace

bool binds_later_requests(Bytes message) {
  const std::optional<Request> request = Request::of(message);
  if (!request) return false;
  const Role role = request->command->role;
  if (role == Role::multi || role == Role::watch) return true;
  Identity identity;
  return Identity::is_changed_by(*request) && identity.apply(*request).empty() && !identity.login(false).empty();
}

std::unique_ptr<Session> make_session(Bytes saved) { return std::make_unique<RedisSession>(saved); }

}  // namespace culvert::redis
