#include "tests/simulation/servers.h"

namespace culvert::sim {
namespace {

constexpr Duration kPause = 125s;

}  // namespace

Session::Session(Peer& peer, size_t outlet, const Plan& plan, History& history, Checks& checks, Random& random)
    : peer_(peer),
      plan_(plan),
      history_(history.servers.emplace_back(ServerHistory{&peer, outlet})),
      checks_(checks),
      random_(random) {
  peer.reads_once_orphaned = true;
}

void Session::step(TimePoint now, bool is_calm) {
  if (is_done()) return;
  if (now >= killed_at_) return die(Fault::kill);
  if (is_calm || now < deaf_until_) peer_.reads = now >= deaf_until_;
  if (peer_.end == Peer::End::reset) {
    take_messages(SIZE_MAX);
    if (history_.outlet == 0) checks_.server_was_reset(history_);
    return peer_.close();
  }
  // A server that cannot write stops reading.
  const bool has_no_request = take_messages(4 * plan_.queue_size);
  const bool has_answered = answer(is_calm);
  if ((peer_.saw_fin() && peer_.is_handshaking()) || (peer_.has_finished() && has_read_all_)) return peer_.close();
  if (!peer_.saw_fin() || !has_answered || peer_.unsent() > 0 || !has_no_request) return;
  saw_fin();
  has_read_all_ = true;
  peer_.finish();
}

bool Session::take_messages(size_t most_unsent) {
  while (peer_.unsent() < most_unsent) {
    const std::optional<std::string> message = plan_.pipeline_of(history_.outlet).out.take_message(peer_.received);
    if (!message) return true;
    history_.sizes.push_back(message->size());
    take(*message);
  }
  return false;
}

void Session::read_everything() {
  if (is_done()) return;
  const bool did_read = std::exchange(peer_.reads, true);
  peer_.pump();
  peer_.reads = did_read;
  take_messages(SIZE_MAX);
}

void Session::fail(Fault fault, TimePoint now) {
  if (is_done()) return;
  switch (fault) {
    case Fault::cut_reply:
      // The last bytes of a JSON frame are only white space.
      if (!is_mute_) peer_.send(some_reply().substr(0, 1 + random_.below(1 + some_reply().size() / 2)));
      [[fallthrough]];
    case Fault::half_close:
      return half_close();
    case Fault::close:
      return close_in_order();
    case Fault::hang:
      killed_at_ = std::min(killed_at_, now + random_.pick({10ms, 50ms, 300ms}));
      [[fallthrough]];
    case Fault::pause:
      deaf_until_ = now + kPause;
      peer_.reads = false;
      return;
    case Fault::mute:
      is_mute_ = true;
      return;
    case Fault::reset:
    case Fault::kill:
    case Fault::vanish:
      return die(fault);
  }
}

void Session::half_close() {
  is_mute_ = true;
  peer_.finish();
}

// If its FIN cannot leave at once, it reads on.
void Session::close_in_order() {
  if (peer_.has_finished()) return;
  half_close();
  read_everything();
  if (!peer_.has_finished() || !peer_.has_transmitted_all()) return;
  if (history_.outlet == 0) checks_.note_server_closed();
  peer_.close();
}

// No sender can see that a server loses what it has read, what it leaves unread after its FIN, or what it has when the
// sender has closed or is about to. So this loses none of those.
void Session::die(Fault how) {
  const bool is_unwatched = peer_.is_orphaned() || (how == Fault::vanish && peer_.has_got_fin());
  if (peer_.has_finished() || is_unwatched) read_everything();
  take_messages(SIZE_MAX);
  if (history_.outlet == 0) checks_.note_server_closed();
  if (how == Fault::vanish) return peer_.vanish();
  // In `connection` mode, only a reset says that its answer was cut short.
  peer_.close(how == Fault::reset || peer_.has_finished() || (plan_.is_dedicated() && history_.outlet == 0));
}

ServerSession::ServerSession(Peer& peer, const Plan& plan, History& history, Checks& checks, Random& random)
    : Session(peer, 0, plan, history, checks, random) {
  is_mute_ = !plan.servers_answer;
  peer.omits_close_notify = plan.servers_omit_close_notify;
  if (plan.has_proxy_header) peer.expect_proxy_header();
}

void ServerSession::take(const std::string& message) {
  checks_.server_got(history_, message);
  checks_.server_holds(++unanswered_[read_name(message).client]);
  last_reply_ = plan_.replies.in.frame(message);
  if (!is_mute_) replies_.push_back(last_reply_);
}

bool ServerSession::answer(bool is_calm) {
  if (is_mute_) return true;
  if (plan_.match == Match::id) {
    for (size_t left = replies_.size(); left > 1; --left) replies_[left - 1].swap(replies_[random_.below(left)]);
  }
  if (!is_calm && random_.one_in(3)) return false;
  for (const std::string& reply : std::exchange(replies_, {})) peer_.send(reply);
  unanswered_.clear();
  return true;
}

MirrorSession::MirrorSession(Peer& peer, size_t outlet, const Plan& plan, History& history, Checks& checks,
                             Random& random)
    : Session(peer, outlet, plan, history, checks, random) {
  is_mute_ = !random.one_in(3);
}

void MirrorSession::take(const std::string& message) {
  checks_.mirror_got(history_, message);
  if (!is_mute_) peer_.send(some_reply());
}

}  // namespace culvert::sim
